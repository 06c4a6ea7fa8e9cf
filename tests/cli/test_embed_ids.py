"""`embed` with -id-field or -group-by writes a vector file, and with -pooling idf saves its fit."""

import json
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from w2v import SentenceEncoder, W2VError, WordVectors

TEXTS = ["a b", "", "c\nd", "unknown", "a"]


def write_records(name, ids, texts=TEXTS):
    records = [{"id": key, "text": text} for key, text in zip(ids, texts, strict=False)]
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(records), name)
    elif name.endswith(".csv"):
        Path(name).write_text("id,text\n" + "".join('{id},"{text}"\n'.format(**r) for r in records))
    else:
        Path(name).write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return name


def embed_texts(texts=TEXTS):
    return SentenceEncoder(WordVectors.load("vectors")).embed(texts)


@pytest.mark.parametrize("suffix", ["txt", "bin", "npy", "w2v", "csv", "tsv", "parquet"])
def test_every_vector_format_keeps_the_ids(run, suffix):
    ids = ["T-1", "t-1", "007", "[1]", "고양이"]
    name = write_records("in.csv", ids)
    run(f"embed vectors {name} -field text -id-field id -output out.{suffix}")
    actual = WordVectors.load(f"out.{suffix}")
    assert actual.words == ids
    assert np.array_equal(actual.vectors, embed_texts())


@pytest.mark.parametrize("name", ["in.jsonl", "in.csv", "in.parquet"])
def test_integer_ids_stay_integers(run, name):
    ids = [50, -4, 3, 2**55, 0]
    command = f"embed vectors {write_records(name, ids)} -field text -id-field id -output"
    for suffix in ("parquet", "json", "w2v"):
        run(f"{command} out.{suffix}")
    assert pq.read_table("out.parquet")["word"].to_pylist() == ids
    records = json.loads(Path("out.json").read_text())
    assert [record["id"] for record in records] == ids
    assert np.array_equal([record["vector"] for record in records], embed_texts())
    assert WordVectors.load("out.w2v").nearest(50, top=1)[0].word == 0


def test_ids_may_be_uuids_or_have_spaces_or_be_part_of_the_text(run):
    keys = [uuid.UUID(int=index) for index in range(5)]
    run(f"embed vectors {write_records('in.parquet', keys)} -field text -id-field id -output out")
    assert WordVectors.load("out").words == list(map(str, keys))
    write_records("in.jsonl", ["a b", "c"])
    run("embed vectors in.jsonl -field id -field text -id-field id -output out.txt")
    assert WordVectors.load("out.txt").words == ["a b", "c"]
    assert np.array_equal(WordVectors.load("out.txt").vectors, embed_texts(["a b a b", "c"]))


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["x", "y", "x"], "in.jsonl: record 3: 'id' repeats the id 'x' of in.jsonl: record 1"),
        ([7, "7"], "record 2: 'id' repeats the id '7'"),
        (["x", None], "in.jsonl: record 2: 'id' is missing"),
        (["x", " "], "in.jsonl: record 2: 'id' is missing or empty"),
        (["x", ["y"]], "in.jsonl: record 2: 'id' holds a list"),
        ([1, 2.5], "in.jsonl: line 2: 'id' holds 2.5"),
        (["x", "y z"], "in.jsonl: record 2: 'id' holds 'y z', which the output's format cannot"),
        ([], "in.jsonl: has no records"),
    ],
)
def test_invalid_ids_are_refused_and_the_old_output_stays(run, ids, message):
    Path("out.bin").write_text("old")
    write_records("in.jsonl", ids)
    with pytest.raises(W2VError, match=message):
        run("embed vectors in.jsonl -field text -id-field id -output out.bin")
    assert Path("out.bin").read_text() == "old"


def test_a_repeat_in_another_file_names_both(run):
    write_records("1.jsonl", ["x", "y"])
    write_records("2.jsonl", ["y"])
    with pytest.raises(W2VError, match=r"2.jsonl: record 1: .* of 1.jsonl: record 2"):
        run("embed vectors '*.jsonl' -field text -id-field id")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-id-field id", "-field for the text"),
        ("-field text -id-field key", "has no field 'key'"),
        ("-field text -id-field id -pairs 1", "take no -id-field"),
        ("-field text -id-field id -format npy", "ends in .npy"),
        ("-field text -pooling idf", "-pooling idf needs -fit"),
        ("-field text -save-idf fit", "-save-idf needs -pooling idf"),
    ],
)
def test_conflicting_flags_are_refused(run, flags, message):
    with pytest.raises(W2VError, match=message):
        run(f"embed vectors {write_records('in.jsonl', 'vwxyz')} {flags}")


def test_groups_are_keyed_by_their_names(run):
    Path("events.csv").write_text("user,item\nu 2,a\nu1,c\nu 2,b\n,a\nu3,unknown\nu1,d\n")
    command = "embed vectors events.csv -field item -group-by user -output out.w2v"
    run(command)
    actual, texts = WordVectors.load("out.w2v"), ["a b", "c d", ""]
    assert actual.words == ["u 2", "u1", "u3"]
    assert np.array_equal(actual.vectors, embed_texts(texts))
    run(f"{command} -pooling idf -fit events.csv")
    encoder = SentenceEncoder(WordVectors.load("vectors")).fitted(texts, pooling="idf")
    assert np.array_equal(WordVectors.load("out.w2v").vectors, encoder.embed(texts))


def test_a_saved_idf_fit_gives_the_same_rows(run):
    command = f"embed vectors {write_records('in.jsonl', 'vwxyz')} -field text"
    run(f"{command} -pooling idf -fit in.jsonl -whiten 1 -save-idf fit -output first.npy")
    run(f"{command} -read-idf fit -output second.npy")
    encoder = SentenceEncoder(WordVectors.load("vectors")).fitted(TEXTS, pooling="idf", whiten=1)
    assert np.array_equal(np.load("first.npy"), encoder.embed(TEXTS))
    assert np.array_equal(np.load("second.npy"), encoder.embed(TEXTS))
    run("info fit")
