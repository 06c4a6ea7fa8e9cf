import bz2
import gzip
import io
import json
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
import zlib
from compression import zstd

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from safetensors.numpy import save as save_safetensors

from w2v import CorpusSettings, count_words
from w2v.errors import W2VError
from w2v.io import read_text, stream_lines
from w2v.io.signatures import HEAD_BYTES, Format, check_format, identify_format

TEXT = " ".join(f"w{number * number}" for number in range(300)).encode()
RECORD = {"id": -1.5e-7, "text": "é \n \\ \U0001f375", "tags": [True, None]}
TABLE = pa.table({"text": ["a"]})
RDS = b"X\n\0\0\0\3\0\4\3\1"
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def capture_bytes(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def create_zip(*paths, content=""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for path in paths:
            archive.writestr(path, content)
    return buffer.getvalue()


def create_database():
    database = sqlite3.connect(":memory:")
    database.execute("create table texts (text)")
    data = database.serialize()
    database.close()
    return data


SAMPLES = [
    (Format.GZIP, gzip.compress(TEXT)),
    (Format.BZIP2, bz2.compress(TEXT)),
    (Format.XZ, lzma.compress(TEXT)),
    (Format.ZSTD, zstd.compress(TEXT)),
    *[(Format.ZLIB, zlib.compress(TEXT, level)) for level in (1, 4, 6, 9)],
    (Format.TAR, tarfile.TarInfo("%PDF-1").tobuf()),
    (Format.DAMAGED_TAR, b"b" + tarfile.TarInfo("a").tobuf()[1:]),
    (Format.ZIP, create_zip("word/a.txt", "xl/b.txt")),
    (Format.WORKBOOK, create_zip("[Content_Types].xml", "xl/workbook.xml")),
    (Format.WORKBOOK, create_zip("docProps/app.xml")),
    (Format.WORKBOOK, create_zip("xl/_rels/workbook.xml.rels")),
    (
        Format.WORKBOOK,
        create_zip("mimetype", content="application/vnd.oasis.opendocument.spreadsheet"),
    ),
    (Format.DOCUMENT, create_zip("mimetype", content="application/vnd.oasis.opendocument.text")),
    (Format.DOCUMENT, create_zip("[Content_Types].xml", "word/document.xml")),
    (Format.DOCUMENT, rb"{\rtf1\ansi text}"),
    (Format.OLE, b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"),
    (Format.PDF, b"%PDF-1.7\n"),
    (Format.PARQUET, capture_bytes(lambda buffer: pq.write_table(TABLE, buffer))),
    (Format.ARROW, capture_bytes(lambda buffer: pa.ipc.new_file(buffer, TABLE.schema).close())),
    (Format.ARROW, capture_bytes(lambda buffer: pa.ipc.new_stream(buffer, TABLE.schema).close())),
    (Format.DATABASE, create_database()),
    (Format.HDF5, b"\x89HDF\r\n\x1a\n"),
    (Format.R_DATA, RDS),
    (Format.R_DATA, gzip.compress(b"RDX3\n" + RDS)),
    (Format.NPY, capture_bytes(lambda buffer: np.save(buffer, [1]))),
    (Format.NPZ, capture_bytes(lambda buffer: np.savez(buffer, [1]))),
    (Format.PICKLE, pickle.dumps(RECORD)),
    (Format.CONTAINER, save_safetensors({"a": np.ones(1)})),
    (Format.BINARY_VECTORS, b"1 1\na \0\0\x80?\n"),
    (Format.LFS_POINTER, LFS_POINTER),
    (Format.LFS_POINTER, LFS_POINTER.replace(b"\n", b"\r\n")),
    (Format.ANNEX_POINTER, b"/annex/objects/SHA256E-s12--00.txt\n"),
    (Format.ANNEX_POINTER, b"../.git/annex/objects/Xy/Z1/MD5E-s1--00/MD5E-s1--00"),
    (Format.DVC_POINTER, b"outs:\n- md5: 00\n  path: a.txt\n"),
    (Format.HTML, b"\xef\xbb\xbf\n<!doctype html>"),
    (Format.HTML, b"<?xml version='1.0'?><!-- a\n--><HTML lang=en>"),
    (Format.JSON_LINES, b'{"a": 1}'),
    (Format.JSON_LINES, b'\xef\xbb\xbf\n{"a": NaN}\r\n\r\n{"a": 2}\r\n'),
    (Format.JSON_LINES, b'{"a": \n{"a": 1}\n{"a": 2}\n'),
    (Format.JSON, b'["a", "b"]\n["c", "d"]\n'),
    (Format.JSON, b'["a"]\n["c", "d"]\n'),
    (Format.JSON, b"[1, 2]\n"),
    (Format.JSON, json.dumps(RECORD, indent=2).encode() * 2),
    (Format.JSON, json.dumps(["a", "b"], indent=2).encode()),
]


@pytest.mark.parametrize(("expected", "data"), SAMPLES, ids=[key.name for key, _ in SAMPLES])
def test_every_reader_names_the_format(tmp_path, expected, data):
    assert identify_format(data) is expected
    (path := tmp_path / "a.txt").write_bytes(data)
    for read in (read_text, lambda path: list(stream_lines(path))):
        with pytest.raises(W2VError) as failure:
            read(path)
        assert str(failure.value).startswith(f"{path}: {expected.description}, not a ")
        assert str(failure.value).endswith(expected.remedy)


@pytest.mark.parametrize(
    ("expected", "text"),
    [
        (Format.JSON_LINES, json.dumps({"data": [RECORD] * 99})),
        (Format.JSON_LINES, json.dumps({"text": "a " * HEAD_BYTES})),
        (Format.JSON_LINES, f"{json.dumps(RECORD, ensure_ascii=False)}\n" * 99),
        (Format.JSON, json.dumps([RECORD] * 99)),
        (Format.JSON, json.dumps({"data": [RECORD] * 99}, indent=1)),
        (Format.JSON, json.dumps([[0.25, -1e-9]] * 999)),
    ],
    ids=range(6),
)
def test_json_is_recognised_wherever_the_head_ends(expected, text):
    for padding in range(100):
        assert identify_format(b" " * padding + text.encode()) is expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{ 0.1 0.2\n} 0.3 0.4\n",
        "[ 0.1 0.2\n] 0.3 0.4\n",
        "[,0.1,0.2\n],0.3,0.4\n",
        '[" 0.1 0.2\n"] 0.3 0.4\n',
        "[PAD]\n[UNK]\n",
        "[1]\n[2]\n",
        "[1] Smith, J.\n",
        "[1, 2] is an interval\n",
        "[2024-01-02, 10:00] hello\n",
        '["Hello", she said] and left\n',
        '{"a": 1}\nis an object\nin JSON\n',
        "{{Infobox}} text\n",
        "{}\n{}\n",
        "<html> 12\n<p> 5\n",
        "<doc id=1> text <html>\n",
        "version 2 of the text\n",
        "outs: three\n",
        "PAR1 is a gene\n",
    ],
)
def test_prose_and_vector_rows_are_plain_text(text):
    assert identify_format(text.encode()) is None
    assert identify_format((text + "word " * HEAD_BYTES).encode()) is None


def test_text_formats_are_recognised_in_the_specified_encoding():
    data = json.dumps(RECORD).encode("utf-16")
    assert identify_format(data) is Format.NUL_BYTES
    assert identify_format(data, "utf-16") is Format.JSON_LINES


def test_a_reader_accepts_formats_and_overrides_remedies():
    assert check_format(RDS, "a", "a model", [Format.R_DATA]) is Format.R_DATA
    with pytest.raises(W2VError, match=r"a: is an R data file .*, not a model; add `limit`"):
        check_format(RDS, "a", "a model", remedies={Format.R_DATA: t"add `limit`"})


@pytest.mark.parametrize(
    ("text", "encoding"), [("x^2 + y", None), ("xک y", None), ("Ÿ y", "utf-16-le")]
)
def test_text_may_start_like_zlib_data(tmp_path, text, encoding):
    (path := tmp_path / "a").write_text(text, encoding)
    words = count_words(path, CorpusSettings(encoding), min_count=1).words
    assert words == ["</s>", *text.split()]
