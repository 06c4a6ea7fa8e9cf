"""Vectors in CSV, TSV and Parquet, as other programs write them and as w2v does."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from w2v import W2VError, WordVectors
from w2v.errors import SettingError
from w2v.info import describe_file
from w2v.vectors.formats import reading
from w2v.vectors.formats.writing import VectorOutput, check_classic_name

VALUES = [[0.5, 1.5], [-1.0, 2.0]]
WORDS, IDS = ["tea", "cup"], ["1007", "2031"]
LISTS = pa.array(VALUES, pa.list_(pa.float32()))


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load_text(text):
    Path("table").write_bytes(text.encode())
    return WordVectors.load("table")


def load_parquet(columns, limit=None):
    pq.write_table(pa.table(columns), "table")
    return WordVectors.load("table", limit)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('"V1" "V2"\n"tea" 0.5 1.5\n"cup" -1 2\n', WORDS),
        ('"V1"\t"V2"\n"tea"\t0.5\t1.5\n"cup"\t-1\t2\n', WORDS),
        ('"tea" 0.5 1.5\n"cup" -1 2\n', WORDS),
        ('"tea" 0.5 1.5\n"cup" -1 2\n' + "\n" * 40 + "\x0b", WORDS),
        ('2 2\n"tea" 0.5 1.5\n"cup" -1 2\n', WORDS),
        ('"new york" 0.5 1.5\n"\\"" -1 2\n', ["new york", '"']),
        ('"word" "x" "y"\n"1" "tea" 0.5 1.5\n"2" "cup" -1 2\n', WORDS),
        ('"","word","x","y"\n"1","tea",0.5,1.5\n"2","cup",-1,2\n"3",NA,NA,NA\n', WORDS),
        (" 0 1\ntea 0.5 1.5\ncup -1.0 2.0\n", WORDS),
        ("\t0\t1\ntea\t0.5\t1.5\ncup\t-1.0\t2.0\n", WORDS),
        (",word,x,y\n0,tea,0.5,1.5\n1,,,\n7,cup,-1,2\n", WORDS),
        (",word,0,1\n0,tea,0.5,1.5\n1,cup,-1,2\n", WORDS),
        (",0,1,2\n0,tea,0.5,1.5\n1,cup,-1,2\n", WORDS),
        (",Unnamed: 0,x,y\n0,1007,0.5,1.5\n1,2031,-1,2\n", IDS),
        (",item,x,y\n0,1007,0.5,1.5\n1,2031,-1,2\n", IDS),
        ("\tmovieId\tx\ty\n0\t1007\t0.5\t1.5\n1\t2031\t-1\t2\n", IDS),
        (",x,y\n1007,0.5,1.5\n2031,-1.0,2.0\n", IDS),
        ("id,x_0,x_1\n1007.0,0.5,1.5\n2031.0,-1,2\n", IDS),
        ("# node x y\n1.007e+03 0.5 1.5\n2.031e+03 -1 2\n", IDS),
        ("word,x,y\n1.5,0.5,1.5\n2.5,-1,2\n", ["1.5", "2.5"]),
        ('word,x,y\n"a\nb",0.5,1.5\n"\n",-1,2\n', ["a\nb", "\n"]),
        ('word,x,y\n"say \\"a, b\\"",0.5,1.5\ncup,-1,2\n', ['say "a, b"', "cup"]),
        ('word,x,y\nsay \\"a\\",0.5,1.5\ncup,-1,2\n', ['say "a"', "cup"]),
        ('the 0.5 1.5\n" -1 2\n', ["the", '"']),
        ('2 2\n"tea" 0.5 1.5 \n"cup" -1 2 \n', ['"tea"', '"cup"']),
    ],
)
def test_a_table_gives_its_words_and_values(text, words):
    vectors = load_text(text)
    assert (vectors.words, vectors.vectors.tolist()) == (words, VALUES)


def test_a_quoted_line_break_may_cross_a_chunk(monkeypatch):
    monkeypatch.setattr("w2v.vectors.formats.opening.MAX_ROW_BYTES", 100)
    monkeypatch.setattr(reading, "CHUNK_BYTES", 7)
    words = [f"a\n{row}" for row in range(60)]
    assert load_text("word,x,y\n" + "".join(f'"{word}",0.5,1\n' for word in words)).words == words


@pytest.mark.parametrize(
    "text",
    [
        "id,word,x,y\n1007,tea,0.5,1.5\n2031,cup,-1,2\n",
        "word,id,x,y\ntea,1007,0.5,1.5\ncup,2031,-1,2\n",
        "user_id,item_id,x\n1,1007,0.5\n2,2031,-1\n",
        "x,y,id\n0.5,1.5,1007\n-1,2,2031\n",
        ",article,x,y\n0,1007,1,0\n1,2031,0,1\n",
        "0,1007,0.5,1.5\n1,2031,-1.0,2.0\n",
    ],
)
def test_ambiguous_columns_are_refused_with_the_first_row(text):
    with pytest.raises(W2VError, match=r"table: line \d: the column .*'1007'.*; save the table"):
        load_text(text)


SPARK_VECTOR = pa.struct(
    {"type": pa.int8(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"word": WORDS, "vector": LISTS}, WORDS),
        ({"embedding": VALUES, "text": WORDS, "count": [9, 7], "year": [1, 2]}, WORDS),
        ({"id": [7, 3], "token": WORDS, "vector": LISTS}, WORDS),
        ({"id": [7, 3], "features": LISTS}, [7, 3]),
        ({"id": [7.0, 3.0], "features": LISTS}, [7, 3]),
        ({"item": [7, 3], "vector": LISTS, "__index_level_0__": [5, 6]}, [7, 3]),
        ({"0": [0.5, -1], "1": [1.5, 2], "__index_level_0__": WORDS}, WORDS),
        ({"w": pa.array(WORDS).dictionary_encode(), "v": LISTS}, WORDS),
        (
            {"w": pa.array(WORDS, pa.large_string()), "v": LISTS.cast(pa.list_(pa.float16(), 2))},
            WORDS,
        ),
        (
            {"w": WORDS, "v": pa.array([{"type": 1, "values": v} for v in VALUES], SPARK_VECTOR)},
            WORDS,
        ),
    ],
)
def test_parquet_gives_its_words_and_values(columns, words):
    vectors = load_parquet(columns)
    assert (vectors.words, vectors.vectors.tolist()) == (words, VALUES)
    assert load_parquet(columns, limit=1).words == words[:1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": [7, 3], "title": WORDS, "v": LISTS}, "id=7, title=tea.*column word"),
        ({"word": WORDS, "input": LISTS, "output": LISTS}, "word=tea.*drop"),
        ({"text": WORDS, "rating": [1.0, 2.0]}, "Parquet table with one column of words"),
        ({"word": WORDS, "v": [[0.5, 1.5], [1.0]]}, "row 2: expected 2 values, found 1"),
        ({"word": WORDS, "v": [[0.5, 1.5], None]}, "row 2: expected 2 values, found 0"),
        ({"word": WORDS, "v": [[0.5, 1.5], [1.0, None]]}, "row 2 .*finite"),
        ({"word": ["tea", None], "v": LISTS}, "row 2: expected a word, found null"),
        ({"w": ["a"], "v": pa.array([{"indices": [4], "values": [1]}], SPARK_VECTOR)}, "sparse"),
        ({"word": pa.array([], pa.string()), "v": LISTS[:0]}, "holds no vectors"),
    ],
)
def test_other_parquet_tables_are_refused(columns, message):
    with pytest.raises(W2VError, match=f"table: .*{message}"):
        load_parquet(columns)


def test_truncated_parquet_is_refused():
    load_parquet({"word": WORDS, "vector": LISTS})
    Path("table").write_bytes(Path("table").read_bytes()[:-20])
    with pytest.raises(W2VError, match="table: is a Parquet file that is damaged or cut short"):
        WordVectors.load("table")


@pytest.mark.parametrize("directory", ["model", "model/data"])
def test_a_spark_directory_is_read_in_order(directory):
    for name in "data", "metadata":
        Path("model", name).mkdir(parents=True)
        Path("model", name, "_SUCCESS").touch()
    Path("model/metadata/part-00000").write_text('{"class": "Word2VecModel"}')
    table = pa.table({"word": WORDS, "vector": LISTS})
    for index, part in enumerate([table[:1], table[:0], table[1:]]):
        pq.write_table(part, f"model/data/part-{index:05}.snappy.parquet")
    vectors = WordVectors.load(directory)
    assert (vectors.words, vectors.vectors.tolist()) == (WORDS, VALUES)
    assert describe_file(directory) == {
        "kind": "word vectors",
        "words": 2,
        "size": 2,
        "layout": "parquet",
    }
    with pytest.raises(W2VError, match="part-00000 in it is not Parquet"):
        WordVectors.load("model/metadata")


PLAIN_WORDS = ["1.5", '"', '"a"', "a,b", " a ", "new york", "한국어", "C:\\temp\\n", "", "nan", "-"]
ESCAPED_WORDS = ["=1+1", "a\tb", "a\nb", "\r", "\\x3d1"]


def write_vectors(name, words, size):
    bits = np.random.default_rng(0).integers(0, 1 << 32, (len(words), size), np.uint32)
    vectors = WordVectors(words, np.nan_to_num(bits.view(np.float32)))
    vectors.save(name)
    return vectors


@pytest.mark.parametrize("size", [1, 2, 50])
@pytest.mark.parametrize("name", ["v.csv", "v.TSV", "v.csv.gz", "v.parquet"])
def test_a_written_table_is_read_back_exactly(caplog, name, size):
    for words in PLAIN_WORDS + ESCAPED_WORDS, ESCAPED_WORDS, ["0", "1", "2"], ["1.0", "2.0"]:
        expected, actual = write_vectors(name, words, size), WordVectors.load(name)
        assert actual.words == words
        assert actual.vectors.tobytes() == expected.vectors.tobytes()
    assert not caplog.text


def test_standard_readers_get_the_same_words_and_values():
    for name, delimiter in ("v.csv", ","), ("v.tsv", "\t"):
        expected = write_vectors(name, [*PLAIN_WORDS, "=1+1"], 3)
        with open(name, newline="") as stream:
            _, *rows = csv.reader(stream, delimiter=delimiter)
        assert [row[0] for row in rows] == [*PLAIN_WORDS, "\\x3d1+1"]
        assert np.array_equal(np.float32([row[1:] for row in rows]), expected.vectors)
    for words in PLAIN_WORDS + ESCAPED_WORDS, [7, 3]:
        expected = write_vectors("v.parquet", words, 3).vectors.tolist()
        assert pq.read_table("v.parquet").to_pydict() == {"word": words, "vector": expected}


def test_a_word_that_parquet_cannot_hold_is_refused_before_the_work():
    with pytest.raises(W2VError, match="only UTF-8"):
        VectorOutput("v.parquet").check_words(["a", "cut\udcd0"])


@pytest.mark.parametrize("name", ["v.npy", "v.PARQUET", "v.json.gz", "v.Csv.zst"])
def test_a_classic_output_refuses_the_names_of_other_formats(name):
    with pytest.raises(SettingError, match="is a classic file"):
        check_classic_name(name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('word,vector\ntea,"[0.5, 1.5]"\ncup,"[-1.0, 2.0]"\n', WORDS),
        ('\ufeff,text,n,embedding\r\n0,tea,3,"[ 0.5\r\n  1.5]"\r\n1,,,\r\n2,cup,4,[-1. 2.]', WORDS),
        (',movie,v\n0,1007,"[np.float32(0.5), np.float32(1.5)]"\n1,2031,"[-1, 2]"\n', IDS),
        ("Export\n\nv;id\n{0.5,1.5};1007\n{-1,2e0};2031\n", IDS),
        ("tea\t0.5,1.5\ncup\t-1.0,2.0\n", WORDS),
        ('"a, ""b""","(0.5, 1.5)"\n"c\nd","(-1, 2)"\n', ['a, "b"', "c\nd"]),
        ("Route,[1,2] 0.5 1.5\ncup -1 2\n", ["Route,[1,2]", "cup"]),
        ("word,x,y\ntea,0.5,1.5\ncup,-1,2\n", WORDS),
    ],
)
def test_a_cell_may_hold_a_printed_vector(text, words):
    vectors = load_text(text)
    assert (vectors.words, vectors.vectors.tolist()) == (words, VALUES)
    assert WordVectors.load("table", 1).words == words[:1]
    assert [describe_file("table")[key] for key in ("words", "size")] == [2, 2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("cup\t[1, 2, 3]", "expected 2 values, found 3"),
        ("cup\t", "expected 2 values, found 0"),
        ("cup\t[1. ... 2.]", "the array was abbreviated"),
        ("cup\t[1.0, 2.", "expected a list of numbers"),
        ("cup\t[[1], [2]]", "expected a list of numbers"),
        ("cup\t[1, 2]\t3", "expected 2 cells"),
    ],
)
def test_a_bad_printed_vector_is_refused_with_its_line(row, message):
    with pytest.raises(W2VError, match=f"table: line 4: {message}"):
        load_text(f"word\tvector\ntea\t[0.5, 1.5]\npot\t[1, 2]\n{row}\n")


@pytest.mark.parametrize(
    "text",
    [
        "id\ttitle\tv\n7\ttea\t[0.5, 1.5]\n",
        "word\tinput\toutput\ntea\t[0.5, 1.5]\t[1, 2]\n",
        "word,x,y,cluster\ntea,0.5,1.5,1\ncup,-1,2,1\n",
        "word,norm,d0,d1\ntea,1.6,0.5,1.5\ncup,2.2,-1,2\n",
    ],
)
def test_other_columns_never_become_words_or_values(text):
    with pytest.raises(W2VError, match=r"the row .*'tea'"):
        load_text(text)


def test_an_axis_may_hold_integers():
    assert load_text("word,x,y\ntea,1,0.5\ncup,0,0.25\n").vectors.tolist() == [[1, 0.5], [0, 0.25]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("['a', 'b']\n['c', \"d's\"]\n", "printed Python lists"),
        ("{'text': 'a'}\n{'text': 'b'}\n", "printed Python lists or dicts"),
        ('<table border="1" class="dataframe">\n', "HTML"),
    ],
)
def test_printed_data_frames_are_named(text, message):
    with pytest.raises(W2VError, match=message):
        load_text(text)
