import numpy as np
import pytest

from w2v import LsaSettings, W2VError, WordVectors, train_lsa
from w2v.lsa import count_basis_rows, find_leading_eigenvectors

SIZE, COUNT = 400, 20
SPECTRA = {
    "steep": 1 / np.arange(1, SIZE + 1) ** 2,
    "flat": np.linspace(2, 1, SIZE),
    "repeated": np.repeat([9.0, 5, 3, 1], [10, 8, 30, SIZE - 48]),
    "all alike": np.ones(SIZE),
    "of rank 3": np.pad([7.0, 2, 1], (0, SIZE - 3)),
    "of rank 40": np.pad(np.linspace(50, 1, 40), (0, SIZE - 40)),
}


@pytest.fixture(scope="module")
def sentences():
    rng = np.random.default_rng(0)
    return [[f"w{n % 50}" for n in rng.zipf(1.3, length)] for length in rng.integers(0, 12, 300)]


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("w2v.lsa.PART_TOKENS", 101)
    monkeypatch.setattr("w2v.lsa.PART_TOKENS_PER_WORD", 1)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_the_vectors_are_those_of_a_dense_svd(power, sentences):
    vectors = train_lsa(sentences, LsaSettings(size=6, power=power, min_count=12))
    assert 6 < len(vectors) < 50
    counts = np.array([[line.count(word) for line in sentences] for word in vectors.words])
    counts = counts[:, counts.any(axis=0)]
    rarity = np.log((1 + counts.shape[1]) / np.count_nonzero(counts, axis=1))
    left, values, _ = np.linalg.svd(np.log1p(counts) * rarity[:, None], full_matrices=False)
    expected = left[:, :6] * values[:6] ** power
    signs = np.sign((expected * vectors.vectors).sum(axis=0))
    np.testing.assert_allclose(vectors.vectors * signs, expected, atol=0.01 * abs(expected).max())


@pytest.mark.usefixtures("small_parts")
def test_threads_do_not_change_the_result(sentences):
    varied = [[f"{word}-{k % 9}" for word in line] for k, line in enumerate(sentences)]
    settings = LsaSettings(size=4, min_count=1)
    one, three = (train_lsa(varied, settings, threads=n).vectors for n in (1, 3))
    assert len(one) > 2 * count_basis_rows(4)
    np.testing.assert_array_equal(one, three)


def test_directions_beyond_the_rank_are_zero():
    vectors = train_lsa([["a", "b", "c"], ["x", "y", "z"], ["x", "y", "z"]] * 5, LsaSettings(4))
    assert not vectors.vectors[:, 2:].any()
    assert vectors.similarity("a", "b") == pytest.approx(1, abs=1e-4)
    assert vectors.similarity("a", "x") == pytest.approx(0, abs=1e-4)


def test_one_long_line_is_refused(sentences):
    with pytest.raises(W2VError, match="put a sentence on each line"):
        train_lsa([[word for line in sentences for word in line]], LsaSettings(size=4))


@pytest.mark.parametrize("bad", [{"size": 0}, {"power": 2}, {"power": np.nan}, {"min_count": -1}])
def test_bad_settings_are_refused(bad):
    with pytest.raises(ValueError, match="must be"):
        LsaSettings(**bad)


def test_the_command_writes_a_classic_vector_file(w2v, sentences, tmp_path):
    text = "".join(" ".join(line) + "\n" for line in sentences)
    w2v("train-lsa", "-train", "-", "-output", "lsa.bin", "-size", 5, "-binary", 1, input=text)
    written, expected = WordVectors.load(tmp_path / "lsa.bin"), train_lsa(sentences, LsaSettings(5))
    assert written.words == expected.words
    np.testing.assert_array_equal(written.vectors, expected.vectors)


def test_words_that_no_line_links_to_a_direction_get_zeros(sentences):
    varied = [[f"{word}-{k % 9}" for word in line] + ["the"] for k, line in enumerate(sentences)]
    isolated = [["x", "y"], ["z"], ["the", "near"], ["near", "far"], ["far", "further"]]
    vectors = train_lsa(varied + isolated, LsaSettings(size=4, min_count=1))
    assert {word for word in vectors.words if not vectors[word].any()} == {"x", "y", "z"}


@pytest.mark.parametrize("rotated", [False, True])
@pytest.mark.parametrize("name", SPECTRA)
def test_the_leading_eigenpairs_are_found(name, rotated):
    spectrum, rng = SPECTRA[name], np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(SIZE, SIZE)))[0] if rotated else np.eye(SIZE)
    matrix = (axes * spectrum @ axes.T).astype(np.float32)
    values, vectors = find_leading_eigenvectors(lambda block: block @ matrix, SIZE, COUNT)
    rounding = 2e-6 * spectrum[0]
    np.testing.assert_allclose(values, spectrum[:COUNT], rtol=1e-3, atol=rounding)
    np.testing.assert_allclose(vectors @ vectors.T, np.eye(COUNT), atol=1e-5)
    residuals = np.linalg.norm(vectors @ matrix - values[:, None] * vectors, axis=1)
    assert (residuals <= 1e-3 * values + rounding).all()
