"""Matrices whose words are in a second file."""

import io
from pathlib import Path

import numpy as np
import pytest

from w2v import W2VError, WordVectors
from w2v.info import describe_file

WORDS = ["the", "new york", "1984", "한국어"]
VALUES = np.arange(12, dtype=np.float32).reshape(4, 3) / 4 + 0.125
LIST = "\n".join(WORDS) + "\n"
TSV = "".join("\t".join(map(str, row)) + "\n" for row in VALUES)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def encode_npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def write_files(**files):
    """In a name, a double underscore stands for a dot."""
    for name, content in files.items():
        data = content.encode() if isinstance(content, str) else content
        Path(name.replace("__", ".")).write_bytes(data)


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize(
    "content",
    [
        *(encode_npy(VALUES.astype(dtype)) for dtype in ("<f4", ">f4", "f8", "f2")),
        encode_npy(np.asfortranarray(VALUES)),
        TSV,
        "\ufeff" + TSV.replace("\t", ",").replace("\n", "\r\n"),
    ],
    ids=["float32", "big-endian", "float64", "float16", "by columns", "TSV", "CSV"],
)
def test_every_form_of_matrix_gives_the_same_vectors(content, limit, mapped):
    write_files(m=content, m__words__txt=LIST)
    vectors = WordVectors.load("m", limit, mapped=mapped)
    assert vectors.words == WORDS[:limit]
    assert np.array_equal(vectors.vectors, VALUES[:limit])
    assert vectors.nearest("the")[0].word == "new york"


@pytest.mark.parametrize(
    "word_list",
    [
        LIST.rstrip(),
        "\ufeff" + LIST.replace("\n", "\r\n") + "\r\n",
        "word\n" + LIST,
        LIST.replace("\n", " \n"),
        '"word"\t"colour"\n' + "".join(f'"{word}"\t"red"\n' for word in WORDS),
        "word\tcolour\n" + LIST.replace("\n", "\tred\n"),
        "colour\tLabel\n" + "".join(f"red\t{word}\n" for word in WORDS),
    ],
)
def test_the_projectors_metadata_gives_the_words(word_list):
    write_files(tensor__tsv=TSV, metadata__tsv=word_list)
    assert WordVectors.load("tensor.tsv").words == WORDS


def test_a_vocabulary_brings_its_counts_but_numbered_names_stay_whole():
    write_files(m__npy=encode_npy(VALUES), m_vocab__txt="</s> 0\na 9\nb 5\nc 5\n")
    vectors = WordVectors.load("m.npy")
    assert (vectors.words, vectors.counts.tolist()) == (["</s>", "a", "b", "c"], [0, 9, 5, 5])
    write_files(m_vocab__txt="Route 66\nApollo 11\nRoute 9\nArea 51\n")
    assert WordVectors.load("m.npy").words[:2] == ["Route 66", "Apollo 11"]


def test_the_list_with_the_closest_name_counts_unless_one_is_given():
    write_files(a_tensor__tsv=TSV, a_metadata__tsv=LIST, words__txt="a\nb\nc\nd\n")
    assert WordVectors.load("a_tensor.tsv").words == WORDS
    assert WordVectors.load("a_tensor.tsv", word_list="words.txt").words == list("abcd")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"m": TSV}, r"holds values without words; list them in m\.words\.txt"),
        ({"m": "1 2 3\n1 5 6\n"}, "holds values without words"),
        ({"m": encode_npy(VALUES), "m__words": "a\nb\nc\n"}, "has 4 rows, but m.words has 3 words"),
        ({"m": TSV, "m__words": "a\n" * 1000}, "has 4 rows, but m.words has 108 words or more"),
        ({"m": TSV, "m__words": LIST, "m_vocab": LIST}, "may be in m.words or in m_vocab"),
        ({"m": TSV.replace("0.125", "NaN"), "m__words": LIST}, r"row 1 \('the'\): expected finite"),
        ({"m": encode_npy(VALUES)[:-1], "m__words": LIST}, "is cut short"),
        ({"m": encode_npy(VALUES)[:30], "m__words": LIST}, "header is damaged"),
        ({"m": encode_npy(VALUES[0]), "m__words": LIST}, r"expected a matrix .*shape \(3,\)"),
        ({"m": encode_npy(VALUES.astype(object)), "m__words": LIST}, "a NumPy array of object"),
        ({"m": encode_npy(VALUES * np.float64(1e39)), "m__words": LIST}, "row 1 .*finite"),
    ],
)
def test_a_matrix_that_cannot_be_used_is_refused(files, message):
    write_files(**files)
    with pytest.raises(W2VError, match=f"m: .*{message}"):
        WordVectors.load("m")


@pytest.mark.parametrize(
    ("matrix", "other_list"),
    [("features", "labels.txt"), ("features", "vocab.txt"), ("vectors", "labels.txt")],
)
def test_an_unrelated_list_never_supplies_the_words(matrix, other_list):
    write_files(**{f"{matrix}.npy": encode_npy(VALUES), other_list: LIST})
    with pytest.raises(W2VError, match=rf"list them in {matrix}\.words\.txt"):
        WordVectors.load(f"{matrix}.npy")


def test_a_first_column_of_distinct_integers_is_ids():
    write_files(m="17\t0.5\t1.5\n3\t2.5\t3.5\n", words="a\nb\n")
    vectors = WordVectors.load("m")
    assert (vectors.words, vectors.size) == (["17", "3"], 2)


def test_what_is_saved_for_numpy_comes_back():
    WordVectors(WORDS, VALUES).save_npy("m.npy", "m.words.txt")
    assert np.array_equal(np.load("m.npy"), VALUES)
    assert WordVectors.load("m.npy").words == WORDS
    WordVectors(WORDS, -VALUES).save_npy("m.npy.gz", "m.words.txt")
    assert np.array_equal(WordVectors.load("m.npy.gz")[WORDS], -VALUES)


def test_info_needs_no_words():
    write_files(a=encode_npy(VALUES.astype("f2")), b=TSV)
    matrix = {"kind": "matrix", "words": 4, "size": 3}
    assert describe_file("a") == matrix | {"layout": "npy", "precision": "float16"}
    assert describe_file("b") == matrix | {"layout": "text", "header": False}


@pytest.mark.parametrize(
    "line",
    [
        "convert m.npy",
        "align m.npy m.npy -output",
        "embed m.npy text -output",
        "eval-questions m.npy -questions text -wrong",
        "train -train text -init m.npy -save-vocab",
        "train-sentences -train text -init m.npy -output",
        "train-lm -model rnn -train text -vectors m.npy -output",
        "train-tagger -train text -vectors m.npy -output",
    ],
)
def test_no_output_replaces_the_list_of_words(w2v, line):
    write_files(m__npy=encode_npy(VALUES), m__words__txt=LIST, text="the the\n")
    assert "is also an input" in w2v.refuses(*line.split(), "m.words.txt")
    assert Path("m.words.txt").read_text() == LIST
