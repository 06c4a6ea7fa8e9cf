"""What is done to the vectors after training: whitening, and smoothing by derived subwords."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

from w2v import WordVectors, train, train_model
from w2v.vectors.subwords import DAMPING, Ngrams, SharedNgrams, smooth
from w2v.vectors.whitening import fit_whitening

FINISH = {"size": 12, "iter": 2, "add_context": 1, "whiten": 0.3, "smooth": 0.5}


def normalize(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)


def test_smoothing_follows_the_documented_rule():
    words = ["walk", "walked", "talked", "banana", "bananas", "fig"]
    vectors = np.random.default_rng(0).standard_normal((len(words), 5), np.float32)
    directions = normalize(vectors) - normalize(vectors).mean(axis=0)
    grams = [[f"<{word}>"[k : k + 3] for k in range(len(word))] for word in words]

    def get_row(gram):
        sharing = [gram in some for some in grams]
        return directions[sharing].sum(axis=0) / sum(sharing) ** DAMPING * (sum(sharing) > 1)

    weights = normalize(np.array([sum(map(get_row, some)) for some in grams]))
    expected = vectors + 0.5 * np.linalg.norm(vectors, axis=1, keepdims=True) * weights
    subwords, _ = SharedNgrams(words, Ngrams(3, 3, 10**6, False)).derive(vectors)
    smooth(words, vectors, subwords, np.full(len(words), 0.5))
    assert_allclose(vectors, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("characters", "spelling_tells", "expected"),
    [("abcdefghij", True, 1), ("abcdefghij", False, 0), ("0123456789", True, 0)],
)
def test_ngrams_are_trusted_as_far_as_they_predict_words(characters, spelling_tells, expected):
    random = np.random.default_rng(0)
    words = ["".join(characters[int(digit)] for digit in f"{n:04}") for n in range(2000)]
    vectors = random.standard_normal((len(words), 20), np.float32)
    if spelling_tells:
        vectors += random.standard_normal((200, 20), np.float32).repeat(10, axis=0)
    assert SharedNgrams(words, Ngrams(3, 5, 10**6, False)).derive(vectors)[1] == expected


def test_smoothing_leaves_ids_alone_and_says_so(topics, caplog):
    caplog.set_level(logging.INFO, "w2v")
    lines = [line.split() for line in topics.read_text().splitlines()]
    words = sorted({word for line in lines for word in line})
    letters = np.random.default_rng(0).choice(list("abcdefgh"), (len(words), 6))
    ids = dict(zip(words, map("".join, letters), strict=True))
    text = [[ids[word] for word in line] for line in lines]
    smoothed, plain = (train(text, seed=1, **FINISH | {"smooth": weight}) for weight in (0.5, 0))
    assert np.array_equal(smoothed.vectors, plain.vectors)
    assert "`smooth` counts as 0, since" in caplog.text


@pytest.mark.parametrize("strength", [0.3, 1])
def test_whitening_evens_out_the_variances_by_its_strength(strength):
    rows = np.random.default_rng(0).standard_normal((20_000, 3), np.float32)
    rows = rows * np.float32([1, 2, 4]) + 7
    whitened = fit_whitening(rows, strength)(rows)
    assert_allclose(whitened.mean(axis=0), 0, atol=1e-3)
    deviations = whitened.std(axis=0)
    assert_allclose(deviations / deviations[0], np.array([1, 2, 4]) ** (1 - strength), rtol=0.03)


def test_the_log_says_when_there_are_too_few_words_to_whiten(caplog):
    with caplog.at_level(logging.INFO, "w2v"):
        train([["a", "b", "c"]], min_count=1, sample=0, whiten=1)
    assert "too few words for this `size`" in caplog.text


def test_a_smoothed_model_is_saved_whole_and_answers_for_unseen_words(topics, tmp_path):
    model = train_model(topics, **FINISH)
    assert "subwords" not in model.weights
    model.save(tmp_path / "model")
    loaded = WordVectors.load(tmp_path / "model")
    assert np.array_equal(loaded.vectors, model.vectors().vectors)
    assert loaded.nearest("t17w999")[0].word.startswith("t17w")


def test_a_result_that_is_at_hand_is_saved_without_finishing_again(topics, tmp_path, monkeypatch):
    model = train_model(topics, **FINISH)
    model.save(tmp_path / "afresh")
    result = model.vectors()
    monkeypatch.delattr("w2v.word2vec.model.whiten_vectors")
    model.save(tmp_path / "at hand", result)
    assert (tmp_path / "at hand").read_bytes() == (tmp_path / "afresh").read_bytes()


def test_further_training_starts_from_the_weights_and_not_from_the_result(topics, tmp_path):
    model = train_model(topics, **FINISH)
    model.save(tmp_path / "model")
    continued = train_model(topics, init=tmp_path / "model", iter=1, alpha=1e-9)
    assert_allclose(continued.vectors().vectors, model.vectors().vectors, atol=1e-3)


def test_frozen_words_are_neither_decayed_nor_whitened_nor_smoothed(topics):
    options = train(topics, size=12, iter=1, max_vocab=500)
    result = train(topics, init=options, freeze=True, decay=10, **FINISH)
    assert len(result) > len(options)
    assert all(np.array_equal(result[word], options[word]) for word in options)


def test_new_words_join_the_frozen_words_of_a_whitened_model(topics, tmp_path):
    finish = FINISH | {"smooth": 0, "maxn": 0}
    new = [f"t{topic}w{word}" for topic in range(25) for word in (5, 15)]
    lines = [line.split() for line in topics.read_text().splitlines()]
    old = train_model([[word for word in line if word not in new] for line in lines], **finish)
    old.save(tmp_path / "old")
    options = old.vectors()
    continued = train_model(topics, init=tmp_path / "old", freeze=True, iter=2)
    continued.save(tmp_path / "new")
    result = WordVectors.load(tmp_path / "new")
    assert all(np.array_equal(result[word], options[word]) for word in options)
    same_topic = np.array([options[word.split("w")[0] + "w6"] for word in new])
    added = np.array([result[word] for word in new])
    assert (normalize(added) * same_topic).sum(axis=1).mean() > 0.9
    assert_allclose(np.linalg.norm(added, axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"hs": 1}, {"minn": 2, "maxn": 3}, FINISH])
def test_a_released_model_saves_the_same_bytes(tmp_path, settings):
    lines = np.random.default_rng(0).zipf(1.3, (300, 20)).astype(str).tolist()
    model = train_model(lines, **{"size": 100, "iter": 1, "min_count": 1} | settings)
    model.save(expected := tmp_path / "expected.w2v")
    context = model.context_vectors().vectors
    model.save(actual := tmp_path / "actual.w2v", model.release_as_vectors(keep_outputs=True))
    assert actual.read_bytes() == expected.read_bytes()
    assert np.array_equal(model.context_vectors().vectors, context)


def test_a_result_that_replaces_the_weights_needs_no_memory_of_its_own():
    model = train_model([["a", "b"]] * 9, size=10, sample=0)
    assert model.estimate_postprocessing_bytes(for_release=False) == model.vectors().vectors.nbytes
    assert model.estimate_postprocessing_bytes(for_release=True) == 0
