import csv
import gzip
import io
import itertools
import json
import math

import numpy as np
import pytest

from w2v.errors import W2VError
from w2v.io import table_output
from w2v.io.table_output import (
    INTEGER,
    TEXT,
    VECTOR,
    check_model_output,
    check_table_output,
    escape_cell,
    format_rows,
    get_table_format,
    unescape_cell,
    write_table,
)

COLUMNS = {"word": TEXT, "count": INTEGER, "score": "%.2f"}
EXACT_WORDS = [
    *['"', '""', '"so', '"quoted"', '5"', "a,b", " oat milk ", "C:\\temp", "\\x3d1", "100%s"],
    *["=", "-5", "+1", "-ing", "@name", "a=b", "f(x)", "\ufeffmark", "café", "caf\udce9"],
]
ESCAPED_WORDS = {
    "=1+1": r"\x3d1+1",
    "@SUM(A1)": r"\x40SUM(A1)",
    "-2+3|cmd": r"\x2d2+3|cmd",
    "+Sheet1!A1": r"\x2bSheet1!A1",
    '="a,b"': r'\x3d"a,b"',
    "a\tb\n": r"a\tb\n",
    "\x1b[2J\u2028": r"\x1b[2J\u2028",
}


def parse_rows(text, delimiter="\t"):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_csv_reader_restores_words_except_controls_and_formulas(delimiter):
    for word, expected in ({word: word for word in EXACT_WORDS} | ESCAPED_WORDS).items():
        text = format_rows(COLUMNS.values(), [(word, -1, -0.5), ("next", 2, 1)], delimiter)
        assert parse_rows(text, delimiter) == [[expected, "-1", "-0.50"], ["next", "2", "1.00"]]


def test_reversible_escapes_restore_every_word():
    parts = ["\\", "x5c", "x3d", "x1b", "t", "=", "-", "(", '"', "\t", "\x1b", "\u2028", "u2028"]
    for word in map("".join, itertools.product(parts, repeat=3)):
        [[cell]] = parse_rows(format_rows([TEXT], [[word]], reversible=True))
        assert unescape_cell(cell) == word
        assert cell.isprintable()
        assert not cell.startswith("=")


@pytest.mark.parametrize("word", ["C:\\temp\\new", "\\", "a\\\\b", "\\x41", "a\\x3d"])
def test_reversible_escapes_leave_unambiguous_backslashes(word):
    assert escape_cell(word, reversible=True) == word


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.CSV", "csv"),
        ("a.Tsv.GZ", "tsv"),
        ("a.ndjson.zst", "jsonl"),
        ("https://host/a.parquet.gz?version=1.2", "parquet"),
        ("s3://bucket/a?b.csv.gz", "csv"),
        ("a.csv.txt", None),
        ("csv.gz", None),
        ("-", None),
    ],
)
def test_suffix_selects_format(name, expected):
    assert get_table_format(name) == expected


def test_delimited_files_have_a_header(tmp_path):
    write_table(tmp_path / "a.csv.gz", COLUMNS, [("a,b", 1, 0.5)])
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == (
        b'word,count,score\n"a,b",1,0.50\n'
    )
    write_table(tmp_path / "a.txt", {"word": TEXT, "v": VECTOR}, [("a", np.float32([0.5, -2]))])
    assert (tmp_path / "a.txt").read_text() == "word\tv_0\tv_1\na\t0.5\t-2\n"


@pytest.mark.parametrize("row_count", [0, 1, 27])
def test_json_is_exact(tmp_path, monkeypatch, row_count):
    monkeypatch.setattr(table_output, "BATCH_ROW_COUNT", 4)
    words = [*EXACT_WORDS, *ESCAPED_WORDS][:row_count]
    rows = [(word, np.int64(3), math.nan) for word in words]
    expected = [{"word": word, "count": 3, "score": None} for word in words]
    write_table(tmp_path / "a.json", COLUMNS, rows)
    write_table(tmp_path / "a.jsonl", COLUMNS, rows)
    assert json.loads((tmp_path / "a.json").read_text()) == expected
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines())) == expected


def test_parquet_is_exact(tmp_path):
    parquet = pytest.importorskip("pyarrow.parquet")
    rows = [(word, np.int32(3), np.float32(0.125), np.float32([1, 2])) for word in ESCAPED_WORDS]
    write_table(tmp_path / "a.parquet.gz", COLUMNS | {"vector": VECTOR}, rows)
    data = gzip.decompress((tmp_path / "a.parquet.gz").read_bytes())
    assert parquet.read_table(io.BytesIO(data)).to_pylist() == [
        {"word": word, "count": 3, "score": 0.125, "vector": [1, 2]} for word in ESCAPED_WORDS
    ]
    with pytest.raises(W2VError, match="holds only UTF-8"):
        write_table(tmp_path / "b.parquet", COLUMNS, [("caf\udce9", 1, 1)])
    assert not (tmp_path / "b.parquet").exists()


def test_unwritable_formats_are_refused_before_the_work(monkeypatch):
    with pytest.raises(W2VError, match=r"a\.xlsx: .* as \.xlsx; end the name in one of \.tsv"):
        check_table_output("a.xlsx")
    with pytest.raises(W2VError, match=r"as \.csv; choose another suffix"):
        check_model_output("model.csv")
    check_model_output("model.safetensors")
    monkeypatch.setattr(table_output, "find_spec", lambda _: None)
    with pytest.raises(W2VError, match="pip install pyarrow"):
        check_table_output("a.parquet")
