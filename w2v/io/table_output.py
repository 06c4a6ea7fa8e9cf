"""Writes every table: to standard output, or to a file whose suffix selects the format.

TSV and CSV are quoted as RFC 4180 says. Control characters, and the first character of a cell
that a spreadsheet would evaluate, become backslash escapes. JSON and Parquet hold exact values.
"""

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from typing import Any, BinaryIO
lazy import json
lazy from importlib.util import find_spec

lazy import pyarrow as pa
lazy from pyarrow.parquet import ParquetWriter

from w2v.errors import W2VError
from w2v.io.compression import get_compressor
from w2v.io.locations import STANDARD_STREAM, Location, get_display_name, get_path, get_suffix
from w2v.io.outputs import open_output
from w2v.io.terminal import CONTROLS, escape_controls

# Maps each column's name to TEXT, INTEGER, VECTOR or a float's printf format, such as "%.4f".
type Columns = Mapping[str, str]
type Row = Sequence[Any]

TEXT = "%s"
INTEGER = "%d"
VECTOR = "vector"  # a float32 array: one list in JSON and Parquet, a column per value otherwise

TABLE_FORMATS = ("tsv", "csv", "json", "jsonl", "parquet")
FORMAT_ALIASES = frozendict(ndjson="jsonl", pq="parquet", tab="tsv")
# Suffixes that promise a format in which no table is written.
OTHER_FORMATS = (
    "7z|arrow|avro|db|docx?|duckdb|feather|h5|hdf5?|html?|jpe?g|mat|npy|npz|ods|orc|pdf|pickle|pkl"
    "|png|rar|rds|safetensors|sql|sqlite3?|svg|tar|tgz|toml|xls[bmx]?|xml|ya?ml"
)
BATCH_ROW_COUNT = 1 << 14

FORMULA = re.compile(r"=.|[-+@].*[(!|]", re.DOTALL)
# A cell without any of these is written as it is.
SPECIAL_CHARACTER = re.compile(CONTROLS.pattern.replace("[", r'[",=(!|\\\ufeff'))
# What `escape_cell(reversible=True)` writes after a backslash. Any other backslash is text.
ESCAPE = r"\\(x[0189][0-9a-f]|x7f|x5c|u202[89])|^\\(x2b|x2d|x3d|x40)"


def get_table_format(location: Location) -> str | None:
    """The format that the suffix of `location` names, under any compression suffix, or None."""
    path = get_path(location)
    suffix = get_suffix(os.path.splitext(path)[0] if get_compressor(path) else path).removeprefix(
        "."
    )
    suffix = FORMAT_ALIASES.get(suffix, suffix)
    return suffix if suffix in TABLE_FORMATS or re.fullmatch(OTHER_FORMATS, suffix) else None


def check_table_output(location: Location | None, formats: Collection[str] = TABLE_FORMATS) -> None:
    """Fail before any work if `location` names a format outside `formats`, or needs pyarrow."""
    if location is None or (table_format := get_table_format(location)) is None:
        return
    name = get_display_name(location)
    if table_format not in formats:
        suffixes = ", ".join(f".{suffix}" for suffix in formats)
        remedy = f"end the name in one of {suffixes}" if formats else "choose another suffix"
        raise W2VError(f"{name}: this output cannot be written as .{table_format}; {remedy}")
    if table_format == "parquet" and not find_spec("pyarrow"):
        raise W2VError(f"{name}: writing Parquet needs pyarrow; run `pip install pyarrow`")


def check_model_output(location: Location | None) -> None:
    """Fail before any work if `location` names a format other than that of our models."""
    if location and get_table_format(location) != "safetensors":
        check_table_output(location, formats=())


def write_table(
    location: Location,
    columns: Columns,
    rows: Iterable[Row],
    *,
    default_format: str = "tsv",
    header: bool = True,
    reversible: bool = False,
) -> None:
    """Write `rows` in the format that `location` names, or else in `default_format`.

    A .json file holds one array of objects, and a .jsonl file one object per line.
    `header` and `reversible` (see `escape_cell`) apply to TSV and CSV.
    """
    check_table_output(location)
    table_format = get_table_format(location) or default_format
    batches = batched(rows, BATCH_ROW_COUNT, strict=False)
    with open_output(location) as output:
        if table_format == "parquet":
            _write_parquet(output, get_display_name(location), columns, batches)
            return
        if table_format in ("json", "jsonl"):
            chunks = _generate_json(columns, batches, is_array=table_format == "json")
        else:
            delimiter = "," if table_format == "csv" else "\t"
            chunks = _generate_delimited(columns, batches, delimiter, header, reversible)
        for chunk in chunks:
            output.write(chunk.encode("utf-8", "surrogateescape"))


def print_text(text: str) -> None:
    """Write `text` to standard output as UTF-8, whatever the locale, and flush it."""
    with open_output(STANDARD_STREAM) as output:
        output.write(text.encode("utf-8", "surrogateescape"))


def format_rows(
    formats: Collection[str], rows: Iterable[Row], delimiter: str = "\t", reversible: bool = False
) -> str:
    """One line per row. `formats` has one entry per column, as the values of `Columns` do."""
    cells: list[Sequence[Any]] = list(zip(*rows, strict=True))
    if not cells:
        return ""
    for index, cell_format in enumerate(formats):
        if cell_format == TEXT:
            cells[index] = _escape_column(cells[index], delimiter, reversible)
        elif cell_format == VECTOR:  # 9 digits identify a float32
            template = delimiter.join(["%.9g"] * len(cells[index][0]))
            cells[index] = [template % tuple(vector.tolist()) for vector in cells[index]]
    template = delimiter.join(formats).replace(VECTOR, TEXT) + "\n"
    return template * len(cells[0]) % tuple(chain.from_iterable(zip(*cells, strict=True)))


def escape_cell(text: str, delimiter: str = "\t", reversible: bool = False) -> str:
    """Escape and quote `text`, so that a CSV reader or a spreadsheet reads one cell of text.

    With `reversible`, `unescape_cell` restores any text: control characters are all written in
    hexadecimal, and so is a backslash that would otherwise start such an escape.
    """
    if reversible:
        text = re.sub(ESCAPE, lambda match: r"\x5c" + match[0][1:], text)
        text = re.sub("[\t\n\r]", lambda match: rf"\x{ord(match[0]):02x}", text)
    text = escape_controls(text)
    if FORMULA.match(text):
        text = rf"\x{ord(text[0]):02x}{text[1:]}"
    # Readers drop an unquoted byte order mark from a file's first cell.
    if '"' in text or delimiter in text or text.startswith("\ufeff"):
        return '"' + text.replace('"', '""') + '"'
    return text


def unescape_cell(text: str) -> str:
    """Undo the escapes of `reversible=True` in a cell that a CSV reader has unquoted."""
    if "\\" not in text:
        return text
    return re.sub(ESCAPE, lambda match: chr(int(match[0][2:], 16)), text)


def format_json_line(record: object) -> str:
    """A byte that is not UTF-8 becomes an escape from \\udc80 to \\udcff, so the line is valid."""
    line = json.dumps(record, ensure_ascii=False)
    if not line.isprintable():
        line = CONTROLS.sub(lambda match: json.dumps(match[0])[1:-1], line)
    return line.encode(errors="backslashreplace").decode() + "\n"


def _escape_column(cells: Sequence[str], delimiter: str, reversible: bool) -> Sequence[str]:
    """Most columns need no escape, and one scan of the joined cells shows that."""
    is_special = SPECIAL_CHARACTER.search
    if not is_special("".join(cells)):
        return cells
    return [
        escape_cell(cell, delimiter, reversible) if is_special(cell) else cell for cell in cells
    ]


def _generate_delimited(
    columns: Columns,
    batches: Iterable[Sequence[Row]],
    delimiter: str,
    header: bool,
    reversible: bool,
) -> Iterator[str]:
    batches = iter(batches)
    first_batch = next(batches, ())
    if header:
        names: list[str] = []
        for index, (name, cell_format) in enumerate(columns.items()):
            size = len(first_batch[0][index]) if cell_format == VECTOR and first_batch else 0
            names += [f"{name}_{dimension}" for dimension in range(size)] or [name]
        yield format_rows([TEXT] * len(names), [names], delimiter)
    for batch in chain([first_batch], batches):
        yield format_rows(columns.values(), batch, delimiter, reversible)


def _generate_json(
    columns: Columns, batches: Iterable[Sequence[Row]], is_array: bool
) -> Iterator[str]:
    prefix = "["
    for row in chain.from_iterable(batches):
        values = map(_convert_to_json, columns.values(), row, strict=True)
        line = format_json_line(dict(zip(columns, values, strict=True)))
        yield f"{prefix}\n{line[:-1]}" if is_array else line
        prefix = ","
    if is_array:
        yield "[]\n" if prefix == "[" else "\n]\n"


def _convert_to_json(cell_format: str, value: Any) -> object:
    if cell_format == TEXT:
        return value
    if cell_format == INTEGER:
        return int(value)
    if cell_format == VECTOR:
        return [number if math.isfinite(number) else None for number in value.tolist()]
    return float(value) if math.isfinite(value) else None


def _write_parquet(
    output: BinaryIO, name: str, columns: Columns, batches: Iterable[Sequence[Row]]
) -> None:
    types = {TEXT: pa.string(), INTEGER: pa.int64(), VECTOR: pa.list_(pa.float32())}
    schema = pa.schema([(key, types.get(value, pa.float64())) for key, value in columns.items()])
    with ParquetWriter(output, schema) as writer:
        for batch in batches:
            cells = [list(column) for column in zip(*batch, strict=True)]
            for index, cell_format in enumerate(columns.values()):
                if cell_format not in types:
                    cells[index] = list(map(float, cells[index]))  # pyarrow rejects a float32
            try:
                writer.write_batch(pa.record_batch(cells, schema=schema))
            except UnicodeEncodeError as error:
                raise W2VError(
                    f"{name}: Parquet holds only UTF-8 text, which {error.object[:60]!r} is not;"
                    " end the name in .jsonl or .tsv"
                ) from error
