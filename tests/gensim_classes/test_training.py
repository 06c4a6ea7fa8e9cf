"""`train` works on the caller's arrays: by moving whole tables, or by gathering a chunk's rows."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

from w2v import W2VError
from w2v.corpus import token_lists
from w2v.gensim import CallbackAny2Vec, FastText, LineSentence, Word2Vec
from w2v.training.weights import Weights
from w2v.word2vec import incremental

COUNTS = 100_000 // np.arange(1, 5001) + 1
PAIR = [["w900", "w901"]] * 20
LOSSES = [{}, {"sg": 1}, {"hs": 1}, {"sg": 1, "hs": 1, "negative": 0}]


def select_long_epochs(monkeypatch):
    monkeypatch.setattr(incremental, "SHORT_EPOCH_TOKENS", 0)
    monkeypatch.setattr(incremental, "SHORT_EPOCH_TOKENS_PER_WORD", 0)


@pytest.fixture(params=["gathered", "moved"])
def either_layout(request, monkeypatch):
    if request.param == "moved":
        select_long_epochs(monkeypatch)


def create_model(cls=Word2Vec, **options):
    model = cls(**{"vector_size": 20, "min_count": 1, "workers": 1, "alpha": 0.05} | options)
    model.build_vocab_from_freq({f"w{rank}": int(count) for rank, count in enumerate(COUNTS)})
    return model


def draw_batch(seed, line_count=50):
    ranks = np.random.default_rng(seed).choice(
        len(COUNTS), (line_count, 10), p=COUNTS / COUNTS.sum()
    )
    return [[f"w{rank}" for rank in line] for line in ranks]


def train(model, sentences, epochs=1, **options):
    return model.train(sentences, total_examples=1, epochs=epochs, **options)


def get_arrays(model):
    return [
        model.wv.vectors,
        *(vars(model)[name] for name in ("syn1neg", "syn1") if name in vars(model)),
    ]


class AfterEpoch(CallbackAny2Vec):
    def __init__(self, function):
        self.on_epoch_end = function


class Passes:
    """Yields the next of `corpora` on each pass."""

    def __init__(self, *corpora):
        self.corpora, self.count = corpora, 0

    def __iter__(self):
        self.count += 1
        return iter(self.corpora[self.count - 1])


@pytest.mark.parametrize("cls", [Word2Vec, FastText])
@pytest.mark.parametrize("options", LOSSES)
def test_both_layouts_give_the_same_weights(cls, options, monkeypatch):
    gathered, moved = create_model(cls, **options), create_model(cls, **options)
    initial = gathered.wv.vectors.copy()
    train(gathered, draw_batch(1), 2)
    select_long_epochs(monkeypatch)
    train(moved, draw_batch(1), 2)
    assert not np.array_equal(initial, moved.wv.vectors)
    for actual, expected in zip(get_arrays(gathered), get_arrays(moved), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4 if cls is FastText else 0, rtol=0)


@pytest.mark.parametrize("options", LOSSES)
def test_a_kept_trainer_gives_the_result_of_a_new_one(options):
    kept, fresh = create_model(**options), create_model(**options)
    for seed, alpha in enumerate([0.05, 0.04, 0.2, 0.01]):
        fresh = copy.copy(fresh)
        for model in (kept, fresh):
            model.wv.set_vecattr("w4000", "count", 1 if seed < 3 else 10**6)
            train(model, draw_batch(seed, 10 * 3**seed), start_alpha=alpha)
    assert all(map(np.array_equal, get_arrays(kept), get_arrays(fresh), strict=True))


@pytest.mark.parametrize("options", LOSSES)
def test_two_workers_on_a_batch_are_repeatable_and_learn_as_much(options, monkeypatch):
    def train_model(workers, core_count):
        model = create_model(workers=workers, **options)
        with monkeypatch.context() as patch:
            patch.setattr(incremental, "count_allowed_cores", lambda: core_count)
            train(model, batch, 2)
            train(model, batch, compute_loss=True)
        assert model._session.trainer._schedule.worker_count == workers
        return model

    batch = draw_batch(1, 500)
    single, parallel, serial = train_model(1, 1), train_model(2, 2), train_model(2, 1)
    assert all(map(np.array_equal, get_arrays(parallel), get_arrays(serial), strict=True))
    assert parallel.running_training_loss == pytest.approx(single.running_training_loss, rel=0.03)


def test_small_batches_share_a_trainer_that_is_never_stored():
    model, trainers = create_model(), []
    for seed in range(3):
        train(model, draw_batch(seed), start_alpha=0.03 - seed / 100)
        trainers.append(model._session.trainer)
    assert trainers[0] is trainers[1] is trainers[2] is not None
    assert b"incremental" not in pickle.dumps(model)


def test_the_arrays_stay_in_place_and_contiguous(either_layout):
    model, flags = create_model(hs=1), []
    arrays, row = get_arrays(model), model.wv["w900"]
    before = row.copy()
    inspect = AfterEpoch(lambda _: flags.extend(a.flags.c_contiguous for a in get_arrays(model)))
    train(model, PAIR, 2, callbacks=[inspect])
    train(model, PAIR, 2)
    assert flags == [True] * 6
    assert list(map(id, arrays)) == list(map(id, get_arrays(model)))
    assert np.array_equal(row, model.wv["w900"]) and (row != before).any()


def test_a_callback_does_not_change_the_result(either_layout):
    watched, plain = create_model(FastText), create_model(FastText)
    train(watched, draw_batch(1), 3, callbacks=[CallbackAny2Vec()])
    train(plain, draw_batch(1), 3)
    assert np.array_equal(watched.wv.vectors, plain.wv.vectors)


def get_resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_move_releases_the_old_rows_unless_they_are_in_use(is_shared):
    owner, weights = {"rows": np.ones((20_000, 500), np.float32)}, Weights(500, {"input": 20_000})
    baseline = get_resident_megabytes()
    reader = owner["rows"][10_000] if is_shared else None
    emptied = weights.move_in(owner, "rows", weights.rows["input"])
    assert (get_resident_megabytes() - baseline > 20) == is_shared
    assert weights.is_view(owner["rows"]) and (not is_shared or reader.all())
    reader = owner["rows"][10_000] if is_shared else None
    weights.move_out(owner, "rows", emptied)
    assert (get_resident_megabytes() - baseline > 20) == is_shared
    assert owner["rows"] is emptied and emptied.all() and (not is_shared or reader.all())


def test_a_query_during_train_sees_the_rows_and_leaves_no_stale_norms(either_layout):
    model, rows = create_model(), []

    class Querying:
        def __iter__(self):
            rows.append(model.wv.vectors[0].copy())
            model.wv.most_similar("w900")
            return iter(PAIR)

    train(model, Querying(), 3)
    assert np.array_equal(rows, [model.wv.vectors[0]] * 3)
    for key, similarity in model.wv.most_similar("w900"):
        assert similarity == pytest.approx(model.wv.similarity("w900", key), abs=1e-5)


def test_a_second_train_waits_for_the_first(either_layout):
    model = create_model(FastText)
    before, batches = model.wv.vectors_vocab.copy(), [PAIR, [["w800", "w801"]] * 20]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda batch: train(model, batch, 20), batches))
    changed = np.flatnonzero((model.wv.vectors_vocab != before).any(axis=1))
    assert {model.wv.index_to_key[row] for row in changed} == {"w800", "w801", "w900", "w901"}
    assert model.train_count == 2


def test_an_error_in_the_sentences_keeps_the_earlier_epochs(either_layout):
    model = create_model()
    before = model.wv["w900"].copy()
    with pytest.raises(IndexError):
        train(model, Passes(PAIR), 2)
    assert model.wv.vectors.flags.c_contiguous and (model.wv["w900"] != before).any()


def make_read_only(array):
    return np.broadcast_to(array, array.shape)


@pytest.mark.parametrize("convert", [np.asfortranarray, np.float64, make_read_only])
def test_an_array_of_another_layout_is_converted(either_layout, convert):
    model = create_model()
    before = model.wv.vectors = convert(model.wv.vectors)
    train(model, PAIR, 2)
    assert (model.wv.vectors != before).any(axis=1).sum() == 2
    assert model.wv.vectors.flags.c_contiguous and model.wv.vectors.dtype == np.float32


@pytest.mark.parametrize("part", [np.s_[:10], np.s_[:, :8]])
def test_a_callback_that_cuts_the_array_gets_an_error(either_layout, part):
    def cut_vectors(model):
        model.wv.vectors = model.wv.vectors[part]

    with pytest.raises(ValueError, match=r"vectors must have the shape \(5000, 20\)"):
        train(create_model(), PAIR, 2, callbacks=[AfterEpoch(cut_vectors)])


def test_a_callback_replaces_the_arrays_and_adds_keys(either_layout):
    def replace_vectors(model):
        if "new" not in model.wv:
            model.build_vocab([["new"]], update=True)
            model.wv.vectors = np.ones_like(model.wv.vectors)

    model = create_model(hs=1)
    train(model, [["w900", "new"]] * 20, 2, callbacks=[AfterEpoch(replace_vectors)])
    changed = np.flatnonzero((model.wv.vectors != 1).any(axis=1))
    assert changed.tolist() == [model.wv.get_index("w900"), model.wv.get_index("new")]


def test_a_callback_sets_the_rate_of_the_later_epochs(either_layout):
    def stop_learning(model):
        snapshots.append(model.wv.vectors.copy())
        model.alpha = model.min_alpha = 0

    snapshots = []
    train(create_model(), PAIR, 3, callbacks=[AfterEpoch(stop_learning)])
    assert np.array_equal(snapshots[0], snapshots[2])


def test_a_model_that_starts_afresh_reports_divergence_again(either_layout):
    lines = np.random.default_rng(1).choice(list("abcdefgh"), (200, 10)).tolist()
    model = Word2Vec(lines, vector_size=16, sample=0, workers=1)
    train(model, lines)
    model.build_vocab(lines)
    with pytest.raises(W2VError, match="diverged"):
        train(model, lines[:2], start_alpha=5, end_alpha=5)


def test_a_small_batch_changes_the_nodes_on_its_paths():
    model, words = create_model(hs=1, negative=0), ["w900", "w901", "w1500"]
    before = model.score([words])
    train(model, [words] * 20, 2)
    on_paths = {node for word in words for node in model.wv.get_vecattr(word, "point")}
    assert set(np.flatnonzero(model.syn1.any(axis=1))) == on_paths
    assert model.score([words]) > before


def test_batches_teach_their_own_unlocked_words(either_layout):
    model = create_model()
    model.wv.vectors_lockf = (np.array(model.wv.index_to_key) != "w903").astype(np.float32)
    before = model.wv.vectors.copy()
    batch = [["w900", "unknown", "w901", "w902", "w903"], ["w1500", "w1501", "w1502"]] * 20
    for _ in range(10):
        model.wv.most_similar("w1500")
        assert train(model, batch, 2) == (280, 320)
    changed = np.flatnonzero((model.wv.vectors != before).any(axis=1))
    expected = {word for line in batch for word in line} - {"unknown", "w903"}
    assert {model.wv.index_to_key[row] for row in changed} == expected
    assert {word for word, _ in model.wv.most_similar("w1500", topn=2)} == {"w1501", "w1502"}
    assert model.syn1neg.any(axis=1).sum() > 1000


@pytest.mark.parametrize(
    ("cls", "name"),
    [(Word2Vec, "vectors"), (FastText, "vectors_vocab"), (FastText, "vectors_ngrams")],
)
def test_a_lock_scales_the_updates(either_layout, cls, name):
    def measure_change(lock):
        model, get_rows = (
            create_model(cls, **{"bucket": 99} if cls is FastText else {}),
            attrgetter(name),
        )
        setattr(model.wv, f"{name}_lockf", np.full(1, lock))
        before = get_rows(model.wv).copy()
        train(model, PAIR)
        return get_rows(model.wv) - before

    full = measure_change(1)
    assert full.any() and not measure_change(0).any()
    np.testing.assert_allclose(measure_change(0.25), full / 4, atol=1e-6)


def test_a_batch_of_unknown_words_changes_nothing(either_layout):
    model = create_model(hs=1)
    before = model.wv.vectors.copy()
    assert train(model, [["no", "such", "words"]]) == (0, 3)
    assert np.array_equal(model.wv.vectors, before)
    assert not (model.syn1.any() or model.syn1neg.any())


def test_an_iterable_is_read_for_the_vocabulary_and_in_each_epoch(either_layout, small):
    corpus = Passes([list("abcdef")], [list("ab")] * 9, [list("cd")] * 5)
    untrained = Word2Vec(**small)
    untrained.build_vocab(corpus.corpora[0])
    model = Word2Vec(corpus, epochs=2, **small)
    assert corpus.count == 3
    assert {key for key in "abcdef" if (model.wv[key] != untrained.wv[key]).any()} == set("abcd")


def test_an_iterable_over_a_spent_generator_repeats_its_sentences():
    assert train(create_model(), Passes(PAIR, [], []), 3) == (120, 120)


def test_a_file_is_read_once_and_counted_as_by_its_reader(tmp_path):
    (path := tmp_path / "text").write_text("w900 w901\n\n" + "w1 " * 10_001 + "\n")
    model = create_model()
    model.build_vocab(corpus_file=path, update=True)
    assert model.corpus_count == len(list(LineSentence(path))) == 3
    remove_file = AfterEpoch(lambda _: path.unlink(missing_ok=True))
    assert train(model, LineSentence(path), 2, callbacks=[remove_file])[1] == 20_006


@pytest.mark.parametrize(
    "tokens", [["a", "new york", "a\nb"], [3, 1, 2], ["", "</s>", "x"], [1, "1", 2.5], np.arange(3)]
)
def test_both_encoders_give_the_same_model(tokens, small, monkeypatch):
    sentences = [tokens, [], tokens[1:]] * 5
    expected = Word2Vec(sentences, **small)
    monkeypatch.setattr(token_lists, "MIN_PARALLEL_TOKENS", 0)
    actual = Word2Vec(sentences, **small)
    assert repr(actual.wv.index_to_key) == repr(expected.wv.index_to_key)
    assert np.array_equal(actual.wv.vectors, expected.wv.vectors) and actual.corpus_count == 15
