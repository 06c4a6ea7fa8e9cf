import logging
import re
from itertools import chain

import numpy as np
import pytest

from w2v import SentenceSettings, W2VError, WordVectors, train_sentences
from w2v.errors import SettingError
from w2v.sentences import siamese, training
from w2v.storage.checkpoints import Checkpoint, CheckpointManager
from w2v.training.trainer import Trainer

SMALL = {"size": 20, "sample": 0}
both_models = pytest.mark.parametrize("model", ["siamese", "fastsent"])


@pytest.fixture
def short_chunks(monkeypatch):
    """Lets several workers share a small corpus."""
    monkeypatch.setattr(siamese, "CHUNK_TOKENS", 2000)
    monkeypatch.setattr(siamese, "MIN_ROUND_COUNT", 1)


def compute_topic_purity(vectors):
    """The fraction of topic words whose nearest word is of their topic."""
    words = [word for word in vectors.words if word.startswith("t")]
    units = np.array([vectors[word] / np.linalg.norm(vectors[word]) for word in words])
    nearest = (units @ units.T - 2 * np.eye(len(words))).argmax(axis=1)
    return np.mean([word[:2] == words[k][:2] for word, k in zip(words, nearest, strict=True)])


def count_trained_words(caplog, source, **settings):
    caplog.clear()
    with caplog.at_level(logging.INFO, "w2v"):
        train_sentences(source, **{"model": "fastsent", "iter": 1, **SMALL, **settings})
    return int(re.search(r"trained=(\d+)", caplog.text)[1])


@pytest.mark.parametrize(
    "settings",
    [{}, {"near_negatives": False}, {"adagrad": False, "alpha": 1e-5}, {"model": "fastsent"}],
    ids=str,
)
def test_words_of_adjacent_sentences_become_similar(stories, settings):
    assert compute_topic_purity(train_sentences(stories, **SMALL, **settings)) > 0.95


@both_models
def test_shuffled_sentences_give_no_topic_clusters(stories, model):
    shuffled = [stories[k] for k in np.random.default_rng(0).permutation(len(stories))]
    assert compute_topic_purity(train_sentences(shuffled, model=model, **SMALL)) < 0.4


@both_models
@pytest.mark.parametrize("repeatable", [False, True])
def test_several_threads_learn_too(stories, short_chunks, model, repeatable):
    settings = {"model": model, "threads": 4, "repeatable": repeatable, "iter": 60}
    assert compute_topic_purity(train_sentences(stories, **SMALL, **settings)) > 0.95


def test_uninformative_words_get_the_smallest_norms(stories):
    vectors = train_sentences(stories, **SMALL)
    shortest = [vectors.words[1 + k] for k in np.argsort(vectors.lengths[1:])[:5]]
    assert all(word.startswith("filler") for word in shortest)


@both_models
def test_a_seed_repeats_the_bytes(stories, short_chunks, model):
    def run(seed):
        settings = {"model": model, "seed": seed, "threads": 3, "iter": 60}
        return train_sentences(stories, **SMALL, **settings).vectors.tobytes()

    assert run(7) == run(7) != run(8)


@both_models
def test_resuming_gives_the_same_vectors(stories, short_chunks, tmp_path, monkeypatch, model):
    settings = {"model": model, "seed": 2, "threads": 2, "iter": 3, **SMALL}
    checkpoint, save = Checkpoint(tmp_path / "run", interval=0), CheckpointManager.save

    def save_and_interrupt(self, state):
        save(self, state)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(CheckpointManager, "save", save_and_interrupt)
        train_sentences(stories, checkpoint=checkpoint, **settings)
    with pytest.raises(W2VError, match="was saved with `negative=unset`, not 3"):
        train_sentences(stories, checkpoint=checkpoint, negative=3, **settings)
    resumed = train_sentences(stories, checkpoint=checkpoint, **settings)
    np.testing.assert_array_equal(resumed.vectors, train_sentences(stories, **settings).vectors)


@pytest.mark.parametrize("repeatable", [False, True])
def test_threads_add_up_their_accumulators(stories, short_chunks, monkeypatch, repeatable):
    """At a negligible learning rate, the summed squares cannot depend on the partitioning."""
    objectives = []
    monkeypatch.setattr(
        training,
        "Trainer",
        lambda objective, *rest: objectives.append(objective) or Trainer(objective, *rest),
    )
    for threads in (1, 2):
        train_sentences(stories, alpha=1e-12, threads=threads, repeatable=repeatable, **SMALL)
    serial, parallel = (objective.weights.matrix[1:, SMALL["size"]] for objective in objectives)
    assert serial.min() > 0
    # Hogwild threads that merge one row concurrently may lose one chunk's contribution.
    np.testing.assert_allclose(parallel, serial, rtol=1e-4 if repeatable else 0.25)


@both_models
def test_init_keeps_its_words_size_and_directions(stories, model):
    rows = np.random.default_rng(1).normal(size=(3, 12))
    pretrained = WordVectors(["t0w0", "absent", "filler1"], rows)
    vectors = train_sentences(stories, model=model, init=pretrained, iter=1, sample=0)
    assert vectors.size == 12 and "t7w5" in vectors
    factors = vectors["absent"] / rows[1]
    np.testing.assert_allclose(factors, abs(factors[0]), rtol=1e-5)
    with pytest.raises(W2VError, match="has vectors of size 12, not `size=20`"):
        train_sentences(stories, model=model, init=pretrained, size=20)


def test_many_initial_vectors_are_centred(stories):
    rows = np.random.default_rng(2).normal(size=(2000, 4)) * [30, 3, 5, 5] + 50
    pretrained = WordVectors([f"absent{k}" for k in range(len(rows))], rows)
    vectors = train_sentences(stories, init=pretrained, iter=1)
    actual, centred = (
        vectors[list(pretrained.words)] / siamese.INIT_STANDARD_DEVIATION,
        rows - rows.mean(axis=0),
    )
    expected = 2 * centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_zero_initial_vectors_give_finite_ones(stories):
    pretrained = WordVectors(["a", "b"], np.zeros((2, 8)))
    vectors = train_sentences([["a", "b"], ["a"], *stories[:200]], init=pretrained, min_count=1)
    assert np.isfinite(vectors.vectors).all()


@both_models
def test_subsampling_drops_only_the_frequent_word(caplog, model):
    corpus = [[*["the"] * 99, f"w{k % 50}"] for k in range(1000)]
    # The word `the` keeps sqrt(r) + r of its uses, where r is 0.001 over its frequency.
    ratio = 0.001 / (99 / 101)
    expected = 1000 + 99_000 * (ratio**0.5 + ratio)
    trained = count_trained_words(caplog, corpus, model=model, sample=1e-3)
    assert trained == pytest.approx(expected, rel=0.05)


def test_fastsent_is_stable_on_long_lines_of_few_words(stories):
    lines = [list(chain(*stories[k : k + 120])) for k in range(0, len(stories), 121)]
    assert train_sentences(lines, model="fastsent", **SMALL).lengths.max() < 10


def test_empty_lines_new_files_and_unknown_lines_separate_sentences(tmp_path, caplog):
    (tmp_path / "1.txt").write_text("a a\na a a\n\na a a a\nrare\na a a a a\n")
    (tmp_path / "2.txt").write_text("a a a a a a\n")
    assert count_trained_words(caplog, tmp_path, min_count=2) == 5
    assert count_trained_words(caplog, tmp_path, min_count=1) == 15


@both_models
@pytest.mark.parametrize(
    "text", ["a b c " * 30_000, "a b c\n\n" * 50, "\n\na b a b a b a b a b\n\n"], ids=len
)
def test_a_corpus_without_adjacent_sentences_is_refused(tmp_path, model, text):
    (tmp_path / "corpus.txt").write_text(text)
    with pytest.raises(W2VError, match="no two adjacent sentences; put one sentence on each line"):
        train_sentences(tmp_path / "corpus.txt", model=model)


@both_models
def test_a_corpus_with_only_rare_neighbours_is_refused(model):
    corpus = [[word] for k in range(20) for word in ("often", f"rare{k}")]
    with pytest.raises(W2VError, match="too few adjacent sentences"):
        train_sentences(corpus, model=model, **SMALL)


@pytest.mark.parametrize("sentences", [4, 5, 9, 23, 257])
@pytest.mark.parametrize(("negative", "batch"), [(1, 8), (10, 256), (101, 204)])
def test_any_number_of_sentences_fills_a_ring(stories, sentences, negative, batch):
    settings = {"negative": negative, "batch": batch, "min_count": 1, "iter": 2, **SMALL}
    assert np.isfinite(train_sentences(stories[:sentences], **settings).vectors).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "skip-thought"}, "`model` must be siamese or fastsent"),
        ({"negative": 0}, "`negative` must be a whole number, from 1"),
        ({"negative": 200}, "`negative=200` needs a `batch` of 402"),
        ({"batch": 10**6}, "`batch` must be a whole number"),
        ({"scale": float("nan")}, "`scale` must be above 0"),
        ({"sample": float("inf")}, "`sample` must be a finite number"),
        ({"model": "fastsent", "near_negatives": False}, "`near_negatives` needs `model=siamese`"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(SettingError, match=message):
        SentenceSettings(**settings)


@pytest.mark.parametrize(("model", "max_length"), [("fastsent", 700), ("siamese", 4000)])
def test_lines_too_long_to_learn_from_are_refused(model, max_length):
    settings = {"model": model, "size": 4, "iter": 1, "sample": 0}
    assert len(train_sentences([["a"] * max_length] * 99, **settings).losses) == 1
    with pytest.raises(W2VError, match=f"lines of over {max_length:,} words"):
        train_sentences([["a"] * (max_length + 1)] * 99, **settings)
