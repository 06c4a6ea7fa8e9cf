"""An update keeps what the model knew, and still learns."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from w2v import WordVectors, train, train_model, train_sentences
from w2v.training.pretrained import UpdateCounts, estimate_uncounted_tokens
from w2v.vectors.geometry import compute_row_cosines


@pytest.fixture(scope="module")
def lines(topics):
    return [line.split() for line in topics.read_text().splitlines()]


@pytest.fixture(scope="module")
def scrambled(lines):
    """A little text that contradicts the old: the same words, without their topics."""
    words = np.random.default_rng(0).permutation(np.concatenate(lines[: len(lines) // 20]))
    return [part.tolist() for part in np.array_split(words, len(lines) // 20)]


def measure_retention(old, new):
    return compute_row_cosines(old.vectors, new.vectors[: len(old)]).mean()


MODELS = [{}, {"cbow": False}, {"hs": True, "negative": 0}, {"maxn": 4}, {"preset": "fast"}]


@pytest.mark.parametrize("settings", MODELS, ids=str)
def test_a_little_text_moves_a_model_a_little(lines, scrambled, settings):
    model = train_model(lines, size=20, iter=3, sample=1e-3, **settings)
    old, updated = model.vectors(), train(scrambled, init=model)
    at_full_rate = train(scrambled, init=model, alpha=model.settings.rate)
    assert 0 < 1 - measure_retention(old, updated) < (1 - measure_retention(old, at_full_rate)) / 10


@pytest.mark.parametrize("scale", [1e-4, 1e4])
@pytest.mark.parametrize("settings", [{}, {"preset": "fast"}], ids=str)
def test_the_scale_of_a_file_makes_no_difference(lines, scrambled, purity, scale, settings):
    old = train(lines, size=20, iter=3, whiten=1)
    plain, scaled = (
        train(scrambled, init=WordVectors(old.words, old.vectors * times), seed=1, **settings)
        for times in (1, scale)
    )
    assert_allclose(scaled.vectors / scale, plain.vectors, atol=1e-3)
    assert measure_retention(old, plain) > 0.95
    assert purity(plain) > purity(old) - 0.02


@pytest.mark.parametrize("from_file", [False, True])
def test_much_new_text_is_learned(lines, scrambled, purity, from_file):
    model = train_model(scrambled, size=20, min_count=1)
    old = model.vectors()
    init = WordVectors(old.words, old.vectors) if from_file else model
    assert purity(old) < 0.2
    assert purity(train(lines, init=init)) > 0.9


def test_new_words_that_meet_only_each_other_are_learned(lines):
    model = train_model(lines, size=20, iter=3)
    rng = np.random.default_rng(0)
    text = [[f"n{group}x{k}" for k in rng.integers(8, size=8)] for group in [0, 1, 2, 3] * 150]
    new = train(text, init=model, sample=0)
    assert all(new.nearest(f"n{group}x0")[0].word[:2] == f"n{group}" for group in range(4))


@pytest.mark.parametrize("model", ["siamese", "fastsent"])
def test_a_little_text_moves_sentence_vectors_a_little(lines, scrambled, model):
    old = train(lines, size=20, iter=3, whiten=1)
    assert (
        measure_retention(old, train_sentences(scrambled, init=old, model=model, sample=0)) > 0.99
    )


def test_the_last_epoch_shows_the_result_and_watching_changes_nothing(lines, scrambled):
    model, shown = train_model(lines, size=20, iter=1, maxn=4), []
    watched = train(
        scrambled, init=model, seed=1, after_epoch=lambda m, _: shown.append(m.vectors())
    )
    assert np.array_equal(shown[-1].vectors, watched.vectors)
    assert np.array_equal(train(scrambled, init=model, seed=1).vectors, watched.vectors)
    assert not np.array_equal(shown[0].subwords.rows, shown[-1].subwords.rows)


def test_a_word_moves_by_the_new_texts_share_unless_it_is_new_or_newly_common():
    old, new = np.array([9e5, 10, 10, 10, 0]), np.array([99e3, 0, 2, 1000, 5])
    common, absent, rare, newly_common, added = UpdateCounts(old, new).compute_weights(
        old, new, 0.55
    )
    assert common == rare == pytest.approx(1.2 * 0.1 / 0.55, rel=0.01)
    assert (absent, newly_common, added) == (0, 1, 1)


def test_a_file_is_taken_to_have_seen_text_for_its_number_of_words():
    small = np.ones(1000)
    assert estimate_uncounted_tokens(np.zeros(70_000), small) == pytest.approx(16e6, rel=0.1)
    assert estimate_uncounted_tokens(np.zeros(1000), 1e4 * small) == 1e7
    assert estimate_uncounted_tokens(np.ones(70_000), small) == 0
