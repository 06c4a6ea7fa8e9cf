"""What training achieves, on any number of threads."""

import logging
import re

import numpy as np
import pytest

from w2v import TrainSettings, W2VError, WordVectors, train, train_model
from w2v.errors import SettingError
from w2v.training import schedule
from w2v.training.schedule import plan_schedule, select_hot_rows
from w2v.training.trainer import Trainer
from w2v.word2vec.presets import apply_overrides

MODELS = [
    {},
    {"size": 200},
    {"cbow": False},
    {"hs": True, "negative": 0},
    {"cbow": False, "hs": True},
    {"position_weights": True},
    {"maxn": 4, "add_context": True},
    {"decay": 10, "whiten": 0.3, "smooth": 0.5},
    {"softmax": True, "max_vocab": 200},
]


@pytest.fixture
def many_rounds(monkeypatch):
    """Lets a small corpus use many workers, on a machine that seems to have the cores."""
    monkeypatch.setattr(schedule, "MIN_ROUND_COUNT", 50)
    monkeypatch.setattr(schedule, "TOKENS_PER_WORKER", 1000)
    monkeypatch.setattr("w2v.word2vec.model.count_usable_cores", lambda: 8)


@pytest.fixture
def metrics(caplog):
    caplog.set_level(logging.INFO, "w2v")

    def parse_log_field(name):
        actual = [float(value) for value in re.findall(rf"{name}=(\S+)", caplog.text)]
        caplog.clear()
        return actual

    return parse_log_field


@pytest.mark.parametrize("repeatable", [False, True])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_words_of_a_topic_end_up_together(topics, purity, many_rounds, model, repeatable):
    vectors = train(topics, iter=3, threads=4, repeatable=repeatable, **{"size": 19} | model)
    assert purity(vectors) > 0.95


@pytest.mark.parametrize("threads", [2, 7])
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_seed_gives_the_same_bytes_on_any_cores(topics, many_rounds, monkeypatch, model, threads):
    def train_weights(cores, seed):
        monkeypatch.setattr("w2v.word2vec.model.count_usable_cores", lambda: cores)
        trained = train_model(topics, iter=1, threads=threads, seed=seed, **{"size": 10} | model)
        return trained.weights.matrix.tobytes()

    assert train_weights(1, seed=5) == train_weights(8, seed=5) != train_weights(1, seed=6)


def test_the_mean_loss_falls_and_is_the_same_on_more_threads(topics, many_rounds, metrics):
    train(topics, size=16, threads=1)
    baseline = metrics("loss")
    train(topics, size=16, threads=8)
    assert baseline == sorted(baseline, reverse=True)
    assert metrics("loss")[1:] == pytest.approx(baseline[1:], rel=0.05)


def test_a_tiny_vocabulary_survives_many_threads_and_epochs(metrics):
    random = np.random.default_rng(0)
    baskets = [
        [f"{g}.{k}" for k in random.integers(10, size=8)] for g in random.integers(5, size=3000)
    ]
    train(baskets, size=16, iter=100, threads=1)
    baseline = metrics("loss")[-1]
    train(baskets, size=16, iter=100, threads=16, seed=1)
    assert metrics("loss")[-1] == pytest.approx(baseline, rel=0.05)


def test_every_word_of_a_long_line_is_trained(metrics):
    random = np.random.default_rng(0)
    line = [f"w{k}" for k in random.integers(500, size=45_000)]
    for _ in range(1000):
        line += ["before", "this", random.choice(["x", "y"]), "and", "after"]
    vectors = train([line], size=20, sample=0, window=2)
    assert metrics("trained") == [50_000] * 5
    assert vectors.nearest("x")[0].word == "y"


@pytest.mark.parametrize(("fixed", "window", "pairs"), [(True, 10, 30), (False, 2, (10 + 18) / 2)])
def test_the_window_decides_the_number_of_pairs(monkeypatch, fixed, window, pairs):
    counted = []
    monkeypatch.setattr(
        Trainer,
        "_end_epoch",
        lambda self, *_: counted.append(self.state.epoch_metrics.prediction_count),
    )
    train([list("abcdef")] * 2000, cbow=False, window=window, fixed_window=fixed, sample=0, iter=1)
    assert counted[0] / 2000 == pytest.approx(pairs, rel=0 if fixed else 0.02)


def test_subsampling_that_leaves_almost_nothing_is_reported(caplog):
    train([list("abcdefgh")] * 30, size=2)
    assert "try `sample=0`" in caplog.text
    caplog.clear()
    train([list("abcdefgh")] * 30, size=2, sample=0)
    assert "try `sample=0`" not in caplog.text


def test_lines_of_one_known_word_are_refused():
    with pytest.raises(W2VError, match="no line of the corpus keeps two words"):
        train([["a", str(index)] for index in range(50)], sample=0)


@pytest.mark.parametrize("model", MODELS, ids=str)
def test_a_diverged_run_stops_with_advice(topics, model):
    with pytest.raises(W2VError, match=r"diverged in epoch 1: .*; try an `alpha` below 1000"):
        train(topics, alpha=1000, **{"size": 16} | model)


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 0},
        {"size": 2.5},
        {"iter": 0},
        {"window": 0},
        {"threads": -1},
        {"alpha": 0},
        {"alpha": float("nan")},
        {"sample": float("inf")},
        {"negative": 0},
        {"seed": -1},
        {"ns_exponent": 99},
        {"hs": True, "softmax": True},
        {"position_weights": True, "cbow": False},
        {"add_context": True, "negative": 0, "hs": True},
        {"minn": 5, "maxn": 4},
        {"nfd": True},
        {"decay": -1},
        {"decay": 1, "negative": 0, "hs": True},
        {"whiten": 2},
        {"whiten": 0.5, "maxn": 6},
        {"smooth": float("nan")},
        {"smooth": 0.5, "maxn": 0},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(settings):
    name = next(iter(settings))
    with pytest.raises(SettingError, match=f"`{name}[`=]") as raised:
        TrainSettings(**settings)
    assert raised.value.parameter in settings


def test_flags_override_a_preset():
    best = apply_overrides(TrainSettings(), "best")
    assert best != TrainSettings()
    assert apply_overrides(TrainSettings(), "best", iter=1, size=7) == apply_overrides(
        best, iter=1, size=7
    )


@pytest.mark.parametrize(
    ("overrides", "dropped"),
    [
        ({"cbow": False}, "position_weights"),
        ({"hs": True, "negative": 0}, "decay"),
        ({"smooth": 0}, "maxn"),
        ({"smooth": 0, "maxn": 4}, "whiten"),
        ({"optimizer": "adagrad"}, "alpha"),
        ({"maxn": 0}, "smooth"),
    ],
    ids=str,
)
def test_a_preset_gives_up_what_the_given_flags_rule_out(overrides, dropped):
    assert getattr(apply_overrides(TrainSettings(), "best"), dropped)
    assert not getattr(apply_overrides(TrainSettings(), "best", **overrides), dropped)


@pytest.mark.parametrize(
    ("inherited", "overrides", "dropped"),
    [
        ({"cbow": False}, {}, "position_weights"),
        ({"hs": True, "negative": 0}, {}, "add_context"),
        ({"maxn": 5}, {"smooth": 0}, "whiten"),
    ],
    ids=str,
)
def test_a_preset_gives_up_what_a_saved_models_flags_rule_out(inherited, overrides, dropped):
    assert not getattr(apply_overrides(TrainSettings(**inherited), "best", **overrides), dropped)


def test_a_presets_ngram_lengths_make_room_for_a_given_one():
    assert apply_overrides(TrainSettings(), "best", maxn=3).minn == 3
    assert apply_overrides(TrainSettings(), "best", minn=20).maxn == 20


def test_derived_subwords_end_with_the_smoothing():
    assert apply_overrides(apply_overrides(TrainSettings(), "best"), smooth=0).maxn == 0
    assert apply_overrides(apply_overrides(TrainSettings(), "best", nfd=True), maxn=0).smooth == 0


def test_the_shortest_ngram_alone_turns_subwords_on():
    assert apply_overrides(TrainSettings(), minn=2).maxn == 6
    assert apply_overrides(TrainSettings(), minn=2, maxn=0).maxn == 0
    assert (
        apply_overrides(TrainSettings(), "best", minn=2).maxn
        == apply_overrides(TrainSettings(), "best").maxn
    )


def test_an_overflow_in_the_last_step_is_never_returned():
    with pytest.raises(W2VError, match="diverged"):
        train([["a", "b"]], min_count=1, sample=0, alpha=1e30, iter=1)


def test_adding_the_context_adds_the_two_tables(topics):
    model = train_model(topics, size=8, iter=1, add_context=0.5)
    total = model.weights["input"] + 0.5 * model.context_vectors().vectors
    assert np.array_equal(model.vectors().vectors, total)


@pytest.mark.parametrize("add_context", [False, True])
def test_a_saved_model_answers_for_unseen_words(topics, tmp_path, add_context):
    model = train_model(topics, size=20, iter=2, maxn=4, add_context=add_context)
    model.save(tmp_path / "model")
    loaded = WordVectors.load(tmp_path / "model")
    assert np.array_equal(loaded.vectors, model.vectors().vectors)
    assert np.array_equal(loaded["t13w999"], model.vectors()["t13w999"])
    assert loaded.nearest("t13w999")[0].word.startswith("t13w")
    assert loaded.get("한국어") is None


def plan(workload, threads):
    return plan_schedule(TrainSettings(threads=threads, repeatable=True), 2, *workload)


def test_small_corpora_and_vocabularies_get_fewer_workers():
    large, four = plan((10**9, 5000, 1e4), 16), plan((10**7, 5000, 1e4), 12)
    assert (large.worker_count, large.log_message) == (16, "")
    assert plan((5 * 10**6, 5000, 1e4), 12).worker_count == 1
    assert four.worker_count == 4
    assert four.log_message.startswith("Using 4 threads, since more would harm")
    assert plan((10**9, 20, 1e4), 12).worker_count == 1


def test_a_long_run_takes_more_workers_and_keeps_their_chunks_long():
    short, long = (plan((count, 5000, 1e4, 0, 0.05), 128) for count in (85 * 10**6, 10**9))
    assert (short.worker_count, long.worker_count) == (34, 128)
    assert (short.has_weighted_merges, long.has_weighted_merges) == (False, True)
    assert short.chunk_tokens == schedule.MIN_CHUNK_TOKENS < long.chunk_tokens / 3
    assert plan((10**9, 5000, 1e4, 0, 0.5), 128).worker_count == 64


def test_many_workers_of_a_long_run_still_copy_the_rows_of_most_accesses():
    access_rates = 0.1 / np.arange(1, 100_000)
    workload = 10**9, 5000, 1e4, 0, 0.05
    two, many = (
        select_hot_rows(access_rates, plan(workload, threads), 10**9, 1216).rows
        for threads in (2, 32)
    )
    assert len(two) == schedule.MAX_COPY_BYTES // (2 * 1216)
    assert access_rates[many].sum() / access_rates.sum() == pytest.approx(0.65, abs=0.001)


def test_busier_rows_merge_more_often_wherever_they_lie():
    access_rates = np.array([1e-7, 3e-3, 0.5, 0, 0.02])
    hot = select_hot_rows(access_rates, plan((10**9, 5000, 1e4), 16), 10**6, 400)
    assert hot.rows.tolist() == [2, 4, 1]
    assert hot.slots.tolist() == [0, 3, 1, 0, 2]
    assert hot.tier_stops[0] < hot.tier_stops[-1] == 3


def test_changes_to_a_seldom_visited_row_add_up():
    access_rates = np.array([0.5, 0.02, 3e-4])

    def compute_damping(threads, rate):
        run = plan((10**8, 5000, 1e4, 0, rate), threads)
        return select_hot_rows(access_rates, run, 10**9, 400).damping

    assert (
        compute_damping(4, 0.05)[0]
        == 1
        > compute_damping(4, 0.05)[2]
        > compute_damping(2, 0.05)[2]
        > 0
    )
    assert compute_damping(4, 2).min() == 1


def test_short_rows_get_more_copies_in_the_same_memory():
    access_rates, two = 1 / np.arange(1, 100_000), plan((10**9, 5000, 1e4), 2)
    short, long = (
        len(select_hot_rows(access_rates, two, 10**9, size).rows) for size in (400, 1600)
    )
    assert 2 * long <= short <= schedule.MAX_COPY_BYTES / (2 * 400)


@pytest.mark.parametrize("name", ["window", "sample", "min_count"])
def test_none_is_refused_where_it_means_nothing(name):
    with pytest.raises(SettingError, match="needs a value, not None"):
        TrainSettings(**{name: None})


def test_each_epoch_ends_with_all_that_words_with_subwords_have_learned(topics, plan_for_text):
    plan_for_text(sync_period_factor=1e6, longest_sync_period=1e6)
    seen = []

    def stop(model, _epoch):
        seen.append(model.vectors().vectors)
        return True

    options = {"size": 16, "maxn": 3, "iter": 2, "seed": 1}
    model = train_model(
        topics, before_training=lambda new: stop(new, 0), after_epoch=stop, **options
    )
    start, at_the_callback = seen
    assert np.array_equal(model.vectors().vectors, at_the_callback)
    assert (at_the_callback != start)[1:].any(axis=1).all()


@pytest.mark.parametrize("offset", [0, 2.6])
def test_an_update_with_subwords_has_the_logit_offset_only_if_its_model_had(
    topics, plan_for_text, offset
):
    plan_for_text(logit_offset=offset)
    first = train_model(topics, size=16, maxn=3, iter=1, cbow=False)
    plan_for_text()
    continued = train_model([["t1w1", "t1w2", "t1w3"]] * 50, init=first, sample=0)
    assert continued.plan.logit_offset == pytest.approx(offset, abs=0.01)
