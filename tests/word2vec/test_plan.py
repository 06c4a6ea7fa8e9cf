"""The rules that choose how a run trains, and where the choice shows."""

import logging
import math
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from w2v import Checkpoint, TrainSettings, train_model
from w2v.storage.container import open_model
from w2v.word2vec.objective import compute_input_thresholds
from w2v.word2vec.plan import CorpusStatistics, make_plan
from w2v.word2vec.presets import apply_overrides

TEXT = CorpusStatistics(17_000_000, 17_000_000, 100, 4000, 70_000, 17_000_000, 4000)
BASKETS = replace(TEXT, perplexity=200, vocabulary_perplexity=200)


def create_plan(corpus=TEXT, cores=2, **flags):
    return make_plan(apply_overrides(TrainSettings(), **flags), corpus, cores)


def test_text_takes_every_shortcut():
    cbow, skip_gram = create_plan(size=300), create_plan(cbow=False, size=300)
    assert (cbow.step, cbow.negative_reuse, cbow.logit_offset) == ("blocks", 32, 0)
    assert (cbow.negative_clip, cbow.init_range) == (5, 16 / 300)
    assert (cbow.batch_negatives, cbow.pooled_negatives) == (3, 0)
    assert cbow.exponent_scale == pytest.approx(2 / 3)
    assert (skip_gram.step, skip_gram.negative_clip) == ("blocks", 4)
    assert (skip_gram.control_variate, skip_gram.exponent_scale) == (True, 1)
    assert skip_gram.logit_offset == 1 + math.log(5)
    assert "2 Hogwild workers on chunks of 16,000 tokens" in str(cbow)
    with pytest.raises(FrozenInstanceError):
        cbow.step = "word"


@pytest.mark.parametrize("cbow", [True, False])
def test_classic_takes_none(cbow):
    plan = create_plan(algorithm="classic", cbow=cbow)
    assert (plan.step, plan.fresh_negatives, plan.tile_inputs) == ("word", True, 1)
    assert (plan.logit_offset, plan.negative_clip, plan.init_range) == (0, None, 0.005)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ({"corpus": BASKETS}, "perplexity of 200 is too low"),
        ({"optimizer": "adagrad"}, "Adagrad"),
        ({"cbow": False, "hs": True}, "only negative sampling"),
    ],
)
def test_the_plan_says_why_it_takes_no_blocks(flags, reason):
    plan = create_plan(**flags)
    assert plan.step == "word"
    assert reason in str(plan)


@pytest.mark.parametrize("flags", [{"maxn": 6}, {"maxn": 6, "cbow": False}, {"preset": "best"}])
def test_subwords_and_position_weights_take_blocks(flags):
    assert create_plan(**flags).step == "blocks"


@pytest.mark.parametrize("other", [{"algorithm": "classic"}, {"corpus": BASKETS}])
def test_only_text_gets_the_shortcuts_for_the_tree_subwords_and_decay(other):
    def get_shortcuts(corpus=TEXT, **flags):
        plan = create_plan(replace(corpus, tree_depth=12), hs=True, maxn=6, decay=5, **flags)
        return plan.subsampled_levels, plan.longest_sync_period, plan.least_decay

    assert get_shortcuts() == (10, 16, 0.02)
    assert get_shortcuts(**other) == (0, 1, 0)


def test_a_short_epoch_keeps_whole_paths_enough_to_judge_its_loss():
    corpora = [replace(TEXT, tree_depth=12, epoch_tokens=n) for n in (60, 40_000, 10**6)]
    assert [create_plan(corpus, hs=True).subsampled_levels for corpus in corpora] == [0, 4, 10]


@pytest.mark.parametrize(
    "flags",
    [
        {"algorithm": "classic"},
        {"maxn": 6},
        {"corpus": BASKETS},
        {"corpus": replace(TEXT, evenness=0.5)},
        {"corpus": replace(TEXT, epoch_tokens=10**5, tokens=10**5, vocabulary_tokens=10**5)},
    ],
    ids=["classic", "subwords", "few tokens", "items", "little text"],
)
def test_only_plain_cbow_on_text_weights_its_negatives(flags):
    plan = create_plan(**flags)
    assert (plan.batch_negatives, plan.exponent_scale) == (0, 1)


@pytest.mark.parametrize(
    "flags", [{"alpha": 0.11}, {"ns_exponent": -0.5}, {"optimizer": "adagrad"}]
)
def test_other_targets_are_negatives_only_in_blocks_and_with_even_weights(flags):
    assert create_plan(**flags).batch_negatives == 0


@pytest.mark.parametrize(
    ("flags", "count"),
    [
        ({"corpus": replace(TEXT, tokens=4 * 10**6), "alpha": 0.05}, 2),
        ({"corpus": replace(TEXT, perplexity=2500)}, 2),
        ({"alpha": 0.08}, 2),
        ({"alpha": 0.1}, 2),
        ({"negative": 25}, 12),
    ],
)
def test_the_pool_adds_negatives_for_little_text_a_high_rate_or_many_negatives(flags, count):
    assert create_plan(**flags).pooled_negatives == count


def test_a_short_run_of_cbow_on_text_raises_the_default_rate():
    assert [create_plan(iter=count).rate for count in (1, 3, 4, 5)] == [0.08, 0.08, 0.059, 0.05]
    assert create_plan(replace(TEXT, epoch_tokens=10**5), iter=1).rate == 0.08  # one rank of many


@pytest.mark.parametrize(
    "flags",
    [
        {"alpha": 0.05},
        {"algorithm": "classic"},
        {"hs": True},
        {"maxn": 6},
        {"position_weights": True},
        {"corpus": BASKETS},
        {"corpus": replace(TEXT, epoch_tokens=10**5, tokens=10**5)},
    ],
    ids=str,
)
def test_other_short_runs_keep_the_classic_rate(flags):
    assert create_plan(iter=1, **flags).rate == 0.05


@pytest.mark.parametrize(
    ("flags", "fraction", "negative_count"),
    [
        ({}, 0.52, 8),
        ({"corpus": replace(TEXT, tokens=70_000_000)}, 0.6, 7),
        ({"corpus": replace(TEXT, tokens=4_000_000)}, 1, 5),
        ({"corpus": replace(TEXT, evenness=0.5)}, 1, 5),
        ({"maxn": 6}, 1, 5),
        ({"corpus": replace(TEXT, perplexity=22_000)}, 1, 5),
    ],
    ids=["text", "a long run", "a small update", "items", "subwords", "a low sample"],
)
def test_skip_gram_subsamples_its_inputs_on_large_text(flags, fraction, negative_count):
    plan = create_plan(cbow=False, size=300, **flags)
    assert (plan.input_fraction, plan.fewest_block_negatives) == (fraction, negative_count)


def test_only_the_most_frequent_inputs_are_subsampled():
    thresholds = compute_input_thresholds(np.array([0.0, 10, 1, 6, 3]), 0.6)
    assert thresholds / 2**32 == pytest.approx([1, 0.4, 1, 4 / 6, 1])


def test_the_lanes_of_a_short_chunk_lie_in_different_segments():
    plan = create_plan(cores=32)
    assert (plan.batch_negatives, plan.schedule.segments_per_chunk) == (3, 8)
    assert plan.schedule.segment_tokens == 62


def test_segments_are_not_shortened_to_a_few_windows():
    plan = create_plan(cores=32, window=10)
    assert (plan.batch_negatives, plan.schedule.segment_tokens) == (0, 500)


def test_a_high_rate_only_delays_the_blocks():
    assert "in blocks of 4 words once the rate is below 0.1," in str(create_plan(alpha=0.11))


@pytest.mark.parametrize(
    ("corpus", "flags", "fraction", "reuse"),
    [
        (TEXT, {}, 0.05, 32),
        (replace(TEXT, tokens=70_000_000), {"iter": 1}, 0.05, 32),
        (replace(TEXT, tokens=70_000_000), {}, 0.5, 4),
        (replace(TEXT, evenness=0.5), {}, 0.2, 8),
    ],
    ids=["a short run", "one epoch", "a long run", "a graph"],
)
def test_skip_gram_samples_finely_where_noise_would_hold_it_back(corpus, flags, fraction, reuse):
    plan = create_plan(corpus, cbow=False, size=300, **flags)
    assert (plan.least_negative_share, plan.negative_reuse) == (fraction, reuse)


@pytest.mark.parametrize(
    ("statistics", "values"),
    [
        (["perplexity", "vocabulary_perplexity"], np.geomspace(100, 10_000, 400)),
        (["tokens"], np.geomspace(1e5, 1e9, 800).astype(int)),
        (["evenness"], np.linspace(0.01, 1, 400)),
    ],
    ids=["perplexity", "tokens", "evenness"],
)
def test_no_figure_of_the_plan_jumps(statistics, values):
    largest_steps = {"highest_block_rate": 0.002, "init_range": 0.002, "tile_inputs": 1}
    largest_steps |= {"negative_reuse": 2, "least_negative_share": 0.02, "full_pair_weight": 0.1}
    corpora = [replace(TEXT, **dict.fromkeys(statistics, value)) for value in values.tolist()]
    plans = [create_plan(corpus, cbow=False, size=300) for corpus in corpora]
    assert plans[0] != plans[-1]
    for name, largest in largest_steps.items():
        metrics = [metric for plan in plans if (metric := getattr(plan, name)) is not None]
        assert np.abs(np.diff(metrics)).max() <= largest, name


def test_little_text_gets_less_reuse_and_decay():
    small = replace(TEXT, tokens=1_000_000, vocabulary_tokens=1_000_000)
    plan = create_plan(small, decay=8)
    assert (plan.negative_reuse, plan.decay) == (2, 2)
    assert create_plan(BASKETS).negative_reuse == 1


def test_a_repeatable_plan_is_recorded_alike_on_any_machine():
    few, many = (create_plan(cores=cores, seed=1, threads=8) for cores in (1, 64))
    assert few.to_dict() == many.to_dict()
    assert create_plan(cores=2, threads=20).schedule.log_message == (
        "Using 2 threads, since only 2 cores are available (`threads=20`)"
    )


def test_the_log_the_model_and_the_checkpoint_have_the_plan(topics, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "w2v"):
        model = train_model(topics, size=8, iter=1, checkpoint=Checkpoint(tmp_path / "run"))
    model.save(tmp_path / "model")
    assert f"Plan: {model.plan}\n" in caplog.text
    for name in ("model", "run"):
        with open_model(tmp_path / name) as saved:
            assert saved.details["plan"] == model.plan.to_dict()


def test_a_resumed_run_merges_at_its_stored_rate(topics, tmp_path, monkeypatch):
    """The default rate rises after the checkpoint is saved, as from one release to the next."""
    monkeypatch.setattr("w2v.word2vec.model.measure_corpus", lambda *_: TEXT)
    options = {"size": 8, "iter": 1, "checkpoint": Checkpoint(tmp_path / "run")}
    with monkeypatch.context() as patch:
        patch.setattr("w2v.word2vec.plan.SHORT_RUN_RATE", 0.05)
        saved = train_model(topics, **options).plan
    assert create_plan(iter=1).rate > saved.rate
    assert train_model(topics, **options).plan == saved
