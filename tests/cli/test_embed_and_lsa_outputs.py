"""The name of `-output` selects the format of `embed` and `train-lsa`."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest

from w2v import SentenceEncoder, W2VError, WordVectors

PAIRS = [("a b", "c"), ("a c d", "b"), ("unknown", "unknown"), ("d b a", "a a c")] * 3


def read_column(path, key):
    """The values of `key`, as a standard reader of the format gives them."""
    match path.suffix.lower():
        case ".npy":
            return np.load(path)
        case ".parquet":
            return pyarrow.parquet.read_table(path)[key].to_pylist()
        case ".json":
            return json.loads(path.read_text())[f"{key}s"]
        case ".jsonl":
            return [json.loads(line)[key] for line in path.read_text().splitlines()]
        case ".csv" | ".tsv" as suffix:
            assert path.read_text().startswith(key)
            return np.loadtxt(path, delimiter="," if suffix == ".csv" else "\t", skiprows=1)
    return np.loadtxt(path, delimiter=" ")


@pytest.mark.parametrize("suffix", ["NPY", "parquet", "Json", "jsonl", "CSV", "tsv", "out"])
def test_embed_writes_the_named_format(suffix, run, monkeypatch):
    monkeypatch.setattr("w2v.sentences.encoder.BATCH_VALUES", 8)
    lines = list(map("\t".join, PAIRS))
    Path("text").write_text("\n".join(lines))
    encoder = SentenceEncoder(WordVectors.load("vectors"))
    cosines = np.concatenate([batch.values[:, 0] for batch in encoder.stream_cosines(PAIRS)])
    for key, expected in {"vector": encoder.embed(lines), "cosine": cosines}.items():
        run(f"embed vectors text -pairs {key == 'cosine':d} -output {key}.{suffix}")
        actual = np.array(read_column(Path(f"{key}.{suffix}"), key), np.float32)
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("name", "flags", "start"),
    [
        ("lsa.bin", "", rb"6 2\na .{8}\n"),
        ("lsa.txt", "", rb"6 2\na( [-\d.e]+){2} \n"),
        ("lsa", "-binary 1", rb"6 2\na .{8}\n"),
        ("lsa.CSV", "", rb"word,"),
        ("lsa.npy", "-binary 1", rb"\x93NUMPY"),
        ("lsa.parquet", "-binary 1", rb"PAR1"),
    ],
)
def test_train_lsa_writes_the_named_format(name, flags, start, run):
    run(f"train-lsa -train text -size 2 -output {name} {flags}")
    assert re.match(start, Path(name).read_bytes(), re.DOTALL)
    assert WordVectors.load(name).words == list("abcdef")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("embed vectors text -output rows.xlsx", "cannot be written as .xlsx"),
        ("embed vectors text -output rows.bin", "no .bin files"),
        ("embed vectors text -output rows.csv -format json", "conflicts with the .csv suffix"),
        ("embed vectors text -pooling sif -save-sif rows.json", "cannot be written as .json"),
        ("train-lsa -train text -output rows.xlsx", "no .xlsx files"),
    ],
)
def test_a_misleading_name_is_refused_before_the_work(line, cause, run):
    Path("vectors").write_text("")
    with pytest.raises(W2VError, match=cause):
        run(line)
    assert not list(Path().glob("rows*"))
