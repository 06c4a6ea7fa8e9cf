import gzip
import pickle
import re
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2v import Query, W2VError, WordVectors
from w2v.storage.container import pack_words, save_model
from w2v.vectors.formats import opening, reading
from w2v.vectors.formats.reading import LazyBinaryRows

WORDS = ["</s>", "1984", "한국어", "no\xa0break", ",", '"', "cut\udcd0"]
VALUES = np.random.default_rng(0).standard_normal((len(WORDS), 3)).astype(np.float32)
# Values whose bytes are spaces and line ends.
VALUES[0] = np.frombuffer(b"\n \n?  \n\x3e\x01\n  ", np.float32)


def build_text(separator=" ", end="\n", header=True, quote=False):
    rows = [[str(len(WORDS)), "3"]] if header else []
    for word, row in zip(WORDS, VALUES, strict=True):
        rows.append(['"' + word.replace('"', '""') + '"' if quote else word, *map(str, row)])
    return "".join(separator.join(row) + end for row in rows).encode(errors="surrogateescape")


def build_binary(end=b"\n", row_count=None):
    rows = (
        word.encode(errors="surrogateescape") + b" " + row.tobytes() + end
        for word, row in zip(WORDS, VALUES, strict=True)
    )
    return b"%d 3\n" % (row_count or len(WORDS)) + b"".join(rows)


FORMS = {
    "classic binary": build_binary(),
    "classic binary, no last line end": build_binary()[:-1],
    "gensim binary": build_binary(end=b""),
    "classic text": build_text(end=" \n"),
    "gensim text": build_text(),
    "GloVe": build_text(header=False),
    "no last line end": build_text()[:-1],
    "CRLF and trailing blanks": build_text(end="  \r\n"),
    "CR": build_text(end="\r"),
    "byte-order mark": b"\xef\xbb\xbf" + build_text(),
    "byte-order mark, no header": b"\xef\xbb\xbf" + build_text(header=False),
    "tabs": build_text("\t"),
    "doubled spaces": build_text("  "),
    "empty lines": b"\n" + build_text(end="\n\n"),
    "title": b"Word vectors 2024\n\n" + build_text(),
    "commas": build_text(",", ",,\r\n", quote=True) + b",,,\r\n",
    "semicolons and column names": b"word;x;y;z\n" + build_text(";", header=False, quote=True),
    "all quoted": re.sub(rb"\t([^\t\n]+)", rb'\t"\1"', build_text("\t", header=False, quote=True)),
    "spaces around cells": b" " + build_text(" , ", " \n ", header=False, quote=True),
    "pandas": b",0,1,2\n" + build_text(",", header=False, quote=True),
}


@pytest.fixture(params=["copied", "mapped"])
def load(tmp_path, request):
    def load(content, limit=None, name="vectors"):
        (tmp_path / name).write_bytes(content)
        return WordVectors.load(tmp_path / name, limit, mapped=request.param == "mapped")

    return load


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("limit", [None, 2, len(WORDS), 100])
def test_every_form_gives_the_same_vectors(load, form, limit):
    loaded = load(FORMS[form], limit)
    assert loaded.words == WORDS[:limit]
    np.testing.assert_array_equal(loaded.vectors, VALUES[:limit])


def test_a_mapped_file_answers_as_a_copy_does(tmp_path, monkeypatch):
    monkeypatch.setattr("w2v.vectors.formats.reading.SCAN_BYTES", 50_000)
    values = np.random.default_rng(1).standard_normal((3000, 50), np.float32)
    copy = WordVectors([f"w{row}" for row in range(3000)], values)
    copy.save(tmp_path / "vectors", binary=True)
    mapped = WordVectors.load(tmp_path / "vectors", mapped=True)
    assert isinstance(mapped._source, LazyBinaryRows)
    assert np.array_equal(mapped.lengths, copy.lengths)
    rows = np.array([5, 5, 6, 2999, 0, 9, 1500])
    assert np.array_equal(mapped.take(rows), values[rows])
    assert mapped.analogy("w1", "w20", "w2999") == copy.analogy("w1", "w20", "w2999")
    queries, candidates = [Query.near([7])], ["w5", "w300"]
    assert mapped.answer(queries, candidates=candidates) == copy.answer(
        queries, 2, "add", candidates
    )


def test_a_compressed_file_is_unpacked(load):
    assert load(gzip.compress(build_binary()), name="vectors.gz").words == WORDS


@pytest.mark.parametrize("options", [{"binary": True}, {}, {"header": False}])
def test_rows_cross_chunks_while_the_matrix_grows(tmp_path, monkeypatch, options):
    monkeypatch.setattr(opening, "MAX_ROW_BYTES", 500)
    monkeypatch.setattr(reading, "CHUNK_BYTES", 97)
    monkeypatch.setattr(reading, "FIRST_ALLOCATION", 4096)
    values = np.random.default_rng(1).standard_normal((700, 9), np.float32)
    saved = WordVectors([f"w{row}" for row in range(700)], values)
    saved.save(tmp_path / "vectors", **options)
    loaded = WordVectors.load(tmp_path / "vectors")
    assert loaded.words == saved.words
    np.testing.assert_array_equal(loaded.vectors, values)


def test_numbers_may_be_spelled_in_any_usual_way(load):
    loaded = load(b"a +0.5 1E-50 .25 3. -2e+1 1e-45\n")
    np.testing.assert_array_equal(loaded["a"], np.float32([0.5, 0, 0.25, 3, -20, 1e-45]))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"Blue Creek\t0.5 1.5\nRoute 9\t1 2\n", ["Blue Creek", "Route 9"]),
        (b"Route 9\t0.5\t1.5\n1984 film\t1\t2\n", ["Route 9", "1984 film"]),
        (b"2 2\nnew york 0.5 1.5\nRoute 9 1.0 2.0\n", ["new york", "Route 9"]),
        (b"the 0.5 1.5\n. . . 1.0 2.0\n", ["the", ". . ."]),
        (b'"york, ny",0.5,1.5\nRoute 9,1,2\n', ["york, ny", "Route 9"]),
        (b"1 2\nthe 0.5 1.5\n<unk> 1 2\n", ["the", "<unk>"]),
    ],
)
def test_names_with_spaces_and_gloves_last_row_are_read(load, tmp_path, content, words):
    vectors = load(content)
    assert (vectors.words, vectors.vectors.tolist()) == (words, [[0.5, 1.5], [1, 2]])
    assert load(content, 1).words == words[:1]
    vectors.save(tmp_path / "copy")
    assert WordVectors.load(tmp_path / "copy").words == words


def test_base64_words_are_decoded(load, caplog):
    assert load(b"2 2 77\nB64:dGVh 0.5 1\nB64:bmV3IHlvcms= 1 2\n").words == ["tea", "new york"]
    assert "Base64" in caplog.text


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        ([b"</s>", "学生".encode("gbk"), "老师".encode("gbk")], "not UTF-8"),
        ([b"the", b"caf\xe9", b"na\xefve"], "not UTF-8"),
        ([b"dGVh", b"Y3Vwcw==", b"cG90"], "Base64"),
        ([b"the", b"cat", "кот".encode()[:-1]], None),
        ([b"this", b"that", b"with"], None),
    ],
)
def test_words_in_another_encoding_get_a_warning(load, caplog, words, warning):
    vectors = load(b"".join(word + b" 0.5 1.5\n" for word in words))
    assert [word.encode(errors="surrogateescape") for word in vectors] == words
    assert warning in caplog.text if warning else not caplog.text


def test_a_word_of_one_mebibyte_stays_whole(load):
    word = "x" * (1 << 20)
    assert load(f"2 1\n{word} 1\nb 2\n".encode()).words == [word, "b"]


def test_the_first_of_repeated_words_is_looked_up(load, caplog):
    assert load(b"a 1 2\nb 3 4\na 5 6\n")["a"].tolist() == [1, 2]
    assert "row 3 ('a')" in caplog.text


DAMAGE = [
    (b"", "is empty"),
    (b"0 3\n", "holds no vectors"),
    (b"3 2\na 1 2\nb 3 4\n", "ends after row 2: the header promises 3 rows"),
    (b"1 2\na 1 2\nb 3 4\n", "row 2: the header promises 1 rows, but more follow"),
    (b"2 2\na 1 2\n\nb 3\n", r"line 4, row 2 \('b'\): expected 2 values, found 1"),
    (b"2 2\na 1 2 3\nb 3 4 5\n", "row 1 .*expected 2 values, found 3"),
    (b"a 1 x 3\nb 1 2 3\n", "line 1, .*expected a number .*found 'x'"),
    (b"2 2\nApollo 11 1 2\nb 3 4\n", "if the word has spaces in it, put a tab after it"),
    (b"x,y,z,word\n0.5,1.5,2.5,a\n1.5,2.5,3.5,b\n", "line 2: the column 'word' .*'2.5', 'a'; save"),
    (b"word,Count,x\na,9,0.5\nb,7,1.5\n", "line 1: the column 'Count' holds no values"),
    (b"a,0.5 1.5 2.5\nb,-1.5 2 3\n", "line 1: 'a,0.5' is a word and a value; use one separator"),
    (b"a 0,5 1,5\n", "found '0,5'"),
    (b"a 1 +-2 3\n", r"found '\+-2'"),
    (b"a 1 2\nb nan 4\n", r"row 2 \('b'\): expected finite numbers"),
    (b"a 1 2\nb 1e50 4\n", "row 2 .*expected finite numbers"),
    (b"2 999999999999\na 1\n", "expected 1 to 100,000 values a row"),
    (build_binary(row_count=10**12), "ends after row 7: the header promises 1000000000000 rows"),
    (build_binary(row_count=3), "row 4: the header promises 3 rows, but more follow"),
    (build_binary()[:-6], "row 7 of 7: expected 12 bytes of values, found 7"),
    (build_binary(end=b"")[:-5], "row 7 of 7: expected 12 bytes of values, found 7"),
    (
        build_binary().replace(VALUES[2].tobytes(), VALUES[2, :2].tobytes()),
        "row 3: expected .* 12 bytes",
    ),
    (b"plain text\nwith no numbers\n", "is not a vector file"),
    (b"a 1 2\n" + b"x" * (12 << 20), "row 2: has no end"),
    (struct.pack("<2i", 793712314, 12), "fastText model"),
    (struct.pack("<12i", 10, 5, 5, 5, 5, 1, 2, 2, 1000, 3, 6, 100), "fastText model"),
    (gzip.compress(b"a 1 2\n"), "holds gzip data, not a vector file; unpack it"),
    (pickle.dumps([1]), "pickle"),
    ("a 1 2\n".encode("utf-16"), "UTF-16"),
    (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n", "Git LFS pointer"),
    (b"<!DOCTYPE html>\n<html>\nerror 404 1\n", "HTML page, not a vector file"),
    (b'{"tea": [0.5, 1.5],\n"cup": [1.5, 2.5]}', "JSON.*save a table"),
    (b"name: vectors\nlicense: MIT\nversion 1.5\n", "is not a vector file"),
    (b"Notes\nsize 1 2\nmore text\nthe end\n", "is not a vector file"),
    (b"word,x,y\nthe,n/a,0.5\ncat,1.5,2.5\ndog,1,2\n", "line 2, row 1 .*found 'n/a'"),
    (b"the 90\ncat 7\n", "a list of words and counts"),
    (b'a,1,2\n"b,1,x\n', "line 2: a quoted word has no closing"),
    (b"2 1 9\nB64:dGVh 0.5\nB64:*** 1.5\n", "not valid Base64"),
]


@pytest.mark.parametrize(("content", "message"), DAMAGE, ids=[message for _, message in DAMAGE])
def test_damage_is_reported_with_its_position(load, content, message):
    with pytest.raises(W2VError, match=f"vectors: .*{message}"):
        load(content)


def test_a_file_too_big_for_memory_is_refused_early(load, monkeypatch):
    monkeypatch.setattr(reading, "FIRST_ALLOCATION", 4096)
    with pytest.raises(W2VError, match=r"1,000,000,000,000 rows .* `limit`"):
        load(b"1000000000000 2\n" + b"a 1 2\n" * 1000)


@given(form=st.sampled_from(list(FORMS.values())), data=st.data())
def test_any_damage_gives_vectors_or_a_message(tmp_path_factory, form, data):
    start = data.draw(st.integers(0, len(form)))
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(form[:start] + data.draw(st.binary(max_size=4)) + form[start + 3 :])
    try:
        assert np.isfinite(WordVectors.load(path).vectors).all()
    except W2VError as error:
        assert str(error).startswith(str(path))


def test_a_saved_model_gives_its_vectors_counts_and_normalisation(tmp_path):
    padded = np.pad(VALUES[:3], [(0, 0), (0, 13)])
    tensors = {"words": pack_words(["a", "b", "c"]), "vectors": padded, "counts": np.arange(3)}
    save_model(tmp_path / "model", "word model", {"size": 3, "normalize": True}, tensors)
    loaded = WordVectors.load(tmp_path / "model", limit=2)
    assert (loaded.words, loaded.counts.tolist()) == (["a", "b"], [0, 1])
    np.testing.assert_array_equal(loaded["B!"], VALUES[1])


def test_a_model_without_vectors_is_refused_by_its_kind(tmp_path):
    save_model(tmp_path / "model", "n-gram model", {}, {"words": pack_words(["a"])})
    with pytest.raises(W2VError, match="n-gram model"):
        WordVectors.load(tmp_path / "model")
