"""The format that a name picks, and w2v's own format at each precision."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import w2v
from tests.fixtures.make import HERE as FIXTURES
from w2v import W2VError, WordVectors
from w2v.info import describe_file
from w2v.vectors.formats.writing import VectorOutput
from w2v.vectors.subwords import Ngrams, Subwords

# The largest error, as a fraction of the largest value in the row.
ERRORS = {"float32": 0, "float16": 2.0**-11, "int8": 0.501 / 127}


def create_subword_vectors(rows=50, size=300):
    random = np.random.default_rng(0)
    words, (matrix, table) = map("w{}".format, range(rows)), random.normal(size=(2, rows, size))
    buckets = np.arange(rows, dtype=np.uint32)
    subwords = Subwords(Ngrams(2, 3, rows, nfd=False), buckets, table.astype(np.float32), size)
    counts = np.arange(rows, 0, -1) * 1000
    return WordVectors(list(words), matrix, counts=counts, subwords=subwords, normalize=True)


def assert_rounded(actual, exact, precision):
    errors = np.abs(actual.astype(float) - exact).max(axis=1)
    assert (errors <= ERRORS[precision] * np.abs(exact).max(axis=1)).all()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        *((name, {}, "text") for name in ("out", "out.txt", "out.vec.gz", "out.300d", "-")),
        ("out.bin", {}, "binary"),
        ("OUT.BIN.gz", {}, "binary"),
        ("out.w2v", {}, "model"),
        ("out.npy", {}, "npy"),
        ("out.bin", {"binary": False}, "text"),
        ("out.parquet", {"binary": False}, "text"),
        ("out.txt", {"binary": True}, "binary"),
        ("out", {"precision": "int8"}, "model"),
    ],
)
def test_the_name_picks_the_format_unless_a_flag_does(name, flags, expected):
    assert VectorOutput(name, **flags).format == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("out.json", "w2v writes no .json files"),
        ("out.H5.gz", "w2v writes no .h5 files"),
        ("out.csv -header 0", "needs its header"),
        ("out.bin -precision int8", "end the name in .w2v"),
        ("out.w2v -precision int8 -binary 1", "leave out -binary"),
        ("out.bin -header 0", "needs its header"),
    ],
)
def test_a_wrong_choice_is_refused_before_the_input_is_opened(w2v, line, message):
    assert message in w2v.refuses("convert", "missing", *line.split(), status=2)
    assert not list(Path().iterdir())


def test_convert_writes_what_the_name_says_and_train_does_not(w2v):
    w2v("train", "-train", FIXTURES / "text.txt", "-size", 4, "-output", "trained.bin")
    w2v("convert", "trained.bin", "converted.bin")
    assert [describe_file(f"{n}.bin")["layout"] for n in ("trained", "converted")] == [
        "text",
        "binary",
    ]


@pytest.mark.parametrize("precision", ERRORS)
def test_all_but_the_last_digits_comes_back(precision):
    (exact := create_subword_vectors()).save("small", precision=precision)
    small = WordVectors.load("small")
    assert (small.words, small.normalize) == (exact.words, "full")
    assert np.array_equal(small.counts, exact.counts)
    assert_rounded(small.vectors, exact.vectors, precision)
    assert_rounded(small.subwords.rows, exact.subwords.rows, precision)
    np.testing.assert_allclose(small["unseen"], exact["unseen"], atol=4 * ERRORS[precision])
    assert np.array_equal(WordVectors.load("small", 7).vectors, small.vectors[:7])
    facts = describe_file("small")
    assert [facts[key] for key in ("words", "size", "subwords")] == [50, 300, 50]
    assert (facts["kind"], facts["precision"]) == ("set of word vectors", precision)


@pytest.mark.parametrize("precision", ERRORS)
def test_rows_of_any_length_keep_their_digits(precision):
    peaks = np.array([0, 1e-30, 1e-6, 1, 7e4, np.finfo(np.float32).max])
    exact = (peaks[:, None] * [1, -0.3, 0.01]).astype(np.float32)
    WordVectors(list("abcdef"), exact).save("small", precision=precision)
    assert_rounded(WordVectors.load("small").vectors, exact, precision)


def test_the_files_take_a_half_and_a_quarter_of_the_space():
    vectors = create_subword_vectors(1000)
    for precision in ERRORS:
        vectors.save(precision, precision=precision)
    full, half, quarter = (Path(precision).stat().st_size for precision in ERRORS)
    assert half < 0.51 * full
    assert quarter < 0.26 * full


def test_phrases_and_integer_words_are_kept():
    text = [[*f"w{n % 50} new york w{n % 47}".split()] for n in range(300)]
    w2v.train(text, size=4, phrases=[1], threads=1).save("small", precision="int8")
    assert WordVectors.load("small").join_phrases(["new", "york"]) == ["new_york"]
    WordVectors([7, 3], np.eye(2)).save("small", precision="int8")
    assert WordVectors.load("small").words == [7, 3]


@pytest.mark.parametrize("precision", ERRORS)
def test_a_value_that_is_not_finite_is_never_written(precision):
    vectors = create_subword_vectors()
    (table := vectors.subwords.rows.copy())[3, 0] = np.nan
    vectors.subwords = replace(vectors.subwords, table=table)
    for invalid in vectors, WordVectors(vectors.words, table):
        with pytest.raises(W2VError, match="expected finite numbers"):
            invalid.save("small", precision=precision)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("precision", ["float16", "int8"])
def test_a_stored_small_file_still_opens_whole(precision):
    small = WordVectors.load(FIXTURES / "small" / f"{precision}.w2v")
    exact = WordVectors.load(FIXTURES / "version2/subwords.w2v")
    assert (small.words, small.subwords.ngrams) == (exact.words, exact.subwords.ngrams)
    assert_rounded(small.vectors, exact.vectors, precision)
    assert_rounded(small.subwords.rows, exact.subwords.rows[:, : exact.size], precision)
    np.testing.assert_allclose(small["catlike"], exact["catlike"], atol=0.01)
