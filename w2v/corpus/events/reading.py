"""Reads the columns of events from CSV, TSV, JSON lines, Parquet or mappings, as Arrow arrays."""

from codecs import BOM_UTF8
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from csv import QUOTE_NONE
from itertools import batched, chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from w2v.corpus.events.nested import CONVERSION_ERRORS, Batch, JsonParser, select_events
from w2v.corpus.input_files import OpenFile, open_files
from w2v.corpus.records.delimited import PRINTED_LIST, read_delimited
from w2v.corpus.records.fields import (
    MISSING,
    RecordError,
    align_to_lines,
    create_field_error,
    find_value,
    format_field_names,
    format_uuids,
    list_field_names,
)
from w2v.corpus.records.json_lines import FORMAT as JSON_LINES
from w2v.corpus.records.json_lines import is_json_lines, read_objects
from w2v.corpus.settings import CorpusSettings
from w2v.corpus.sources import Sources
from w2v.corpus.tokens import to_bytes, to_text
from w2v.errors import W2VError
from w2v.io.parquet import open_parquet
from w2v.io.signatures import Format
from w2v.io.tables import DELIMITERS, detect_dialect, read_rows

BATCH_ROWS, CSV_BLOCK_BYTES, PYTHON_BATCH_ROWS = 1 << 19, 16 << 20, 1 << 16
JSON_BLOCK_CHUNKS, SAMPLE_LINES = 8, 1000
# As pandas, R, Spark and MySQL write a missing value.
NULL_CELLS = ("", "NA", "NaN", "nan", "NULL", "null", "\\N")
# pandas writes 17 as 17.0 in a column that has a missing value.
INTEGRAL_FLOAT = r"^(-?\d+)\.0$"


def read_events(sources: Sources, settings: CorpusSettings) -> Generator[tuple[str, Batch]]:
    fields = settings.event_fields
    with closing(open_files(sources, settings)) as files:
        for file in files:
            yield from ((file.name, batch) for batch in _read_file(file, fields))
    batches = map(list, batched(sources.sentences, PYTHON_BATCH_ROWS, strict=False))
    for batch in _read_records(batches, fields, "the records", "records"):
        yield "the records", batch


def _read_file(file: OpenFile, fields: Sequence[str]) -> Iterator[Batch]:
    if file.format is Format.PARQUET:
        return _read_parquet(file, fields)
    chunks = file.read_utf8()
    head = b"".join(islice(chunks, 2))
    chunks = chain([head], chunks)
    if is_json_lines(file, head, chunks):
        return _read_records(_read_json(chunks, fields, file.name), fields, file.name, JSON_LINES)
    return _restore_integers(_read_table(head, chunks, fields, file.name))


def _read_json(chunks: Iterator[bytes], fields: Sequence[str], name: str) -> Iterator[Any]:
    parser = JsonParser(fields)
    blocks = map(b"".join, batched(chunks, JSON_BLOCK_CHUNKS, strict=False))
    for records in read_objects(blocks, name, parser.parse_lines):
        yield records
        if isinstance(records, list):
            parser.sample = records


def _restore_integers(batches: Iterator[Batch]) -> Iterator[Batch]:
    """Remove ".0" from the items or the groups, if all of the first ones are such numbers."""
    are_floats: dict[int, bool] = {}
    for columns, rows in batches:
        for index, names in enumerate(columns[:2]):
            if names.type not in (pa.binary(), pa.string()) or names.null_count == len(names):
                continue
            if index not in are_floats:
                matches = pc.match_substring_regex(names.drop_null()[:SAMPLE_LINES], INTEGRAL_FLOAT)
                are_floats[index] = pc.all(matches).as_py()
            if are_floats[index]:
                columns[index] = pc.replace_substring_regex(names, INTEGRAL_FLOAT, r"\1")
        yield columns, rows


def _read_parquet(file: OpenFile, fields: Sequence[str]) -> Iterator[Batch]:
    with file.open_seekable() as stream, open_parquet(stream, file.name) as table:
        schema, roots = table.schema_arrow, []
        for field in fields:
            names = [name for name in schema.names if f"{field}.".startswith(f"{name}.")]
            if not names or len(set(names)) < len(names):
                raise create_field_error(file.name, field, schema.names, "Parquet")
            roots += names
        is_nested = any(pa.types.is_nested(schema.field(root).type) for root in roots)
        row_count = PYTHON_BATCH_ROWS if is_nested else BATCH_ROWS
        batches = table.iter_batches(row_count, columns=sorted(set(roots)))
        yield from _read_records(batches, fields, file.name, "Parquet")


def _read_table(
    head: bytes, chunks: Iterator[bytes], fields: Sequence[str], name: str
) -> Iterator[Batch]:
    """pyarrow reads a table for as long as it is standard, and `_read_rows` reads the rest."""
    lines = head.splitlines(keepends=True)[:SAMPLE_LINES]
    text = list(map(to_text, lines[:-1] or lines))
    dialect = detect_dialect("".join(text), DELIMITERS, is_complete=False)
    header, *sample = [cells for _, cells in read_rows(text, dialect)] or [[]]
    delimiter = dialect.delimiter
    if not (
        all(header.count(field) == 1 for field in fields)
        and all(len(cells) == len(header) for cells in sample)
        and not any(PRINTED_LIST.fullmatch(cells[header.index(fields[0])]) for cells in sample)
        and not any(mark in head for mark in (b'\\"', f'{delimiter} "'.encode()))
        and lines[0].count(b'"') % 2 == 0
    ):
        yield from _read_rows(chunks, fields, name)
        return
    names, invalid_rows = [str(header.index(field)) for field in fields], []

    def handle_invalid_row(row: Any) -> str:
        if not row.text.strip(f" \t{delimiter}"):
            return "skip"
        invalid_rows.append(row)
        return "error"

    read_options = csv.ReadOptions(
        use_threads=False, block_size=1 << 30, column_names=list(map(str, range(len(header))))
    )
    parse_options = csv.ParseOptions(
        delimiter=delimiter,
        quote_char=dialect.quoting != QUOTE_NONE and '"',
        newlines_in_values=True,
        invalid_row_handler=handle_invalid_row,
    )
    convert_options = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.binary()),
        include_columns=names,
        null_values=NULL_CELLS,
        strings_can_be_null=True,
        quoted_strings_can_be_null=False,
    )
    next(chunks)
    start, line_count = 0, 0
    blocks = _split_between_rows(chain([head[len(lines[0]) :]], chunks))
    try:
        for block in blocks:
            if BOM_UTF8[:1] in block:  # it may precede a repeated header
                block = block.replace(b"\n" + BOM_UTF8, b"\n").removeprefix(BOM_UTF8)
            if dialect.quoting != QUOTE_NONE and not _has_standard_quotes(block, delimiter):
                # Empty lines replace those already read, so that errors have the right line number.
                padding = (b"\n" * min(n, BATCH_ROWS) for n in range(line_count, 0, -BATCH_ROWS))
                yield from _read_rows(
                    chain(lines[:1], padding, [block], blocks), fields, name, start
                )
                return
            line_count += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
            table = csv.read_csv(pa.py_buffer(block), read_options, parse_options, convert_options)
            items, *others = (column.combine_chunks() for column in table.columns)
            # Shards that were joined with `cat` repeat the header.
            is_header = pc.equal(others[0], to_bytes(fields[1]))
            if pc.any(is_header).as_py():
                is_header = pc.and_(is_header, pc.equal(items, to_bytes(fields[0])))
                items = pc.if_else(is_header, None, items)
            yield [items, *others], range(start, start := start + len(table))
    except (pa.ArrowInvalid, RecordError) as error:
        cause = f"a row after row {start:,} cannot be read: {error}".partition("\n")[0]
        for row in invalid_rows:
            cause = f"row {start + row.number:,}: has {row.actual_columns} cells,"
            cause += f" but the header has {len(header)}"
        raise W2VError(f"{name}: {cause}") from error


def _has_standard_quotes(block: bytes, delimiter: str) -> bool:
    """Whether quotation marks only enclose cells or are doubled. pyarrow does not check this."""
    if b'"' not in block:
        return True
    text, is_boundary = np.frombuffer(block, np.uint8), np.zeros(256, bool)
    is_boundary[list(f'{delimiter}"\r\n'.encode())] = True
    quotes = np.flatnonzero(text == ord('"'))
    # The block ends with a line end, so index -1 is a boundary too.
    return len(quotes) % 2 == 0 and bool(
        is_boundary[text[quotes[::2] - 1]].all() and is_boundary[text[quotes[1::2] + 1]].all()
    )


def _read_rows(
    chunks: Iterator[bytes], fields: Sequence[str], name: str, start: int = 0
) -> Iterator[Batch]:
    """Read any table, several times as slowly as pyarrow. `start` is the index of its first row."""
    batches = (
        [
            {f: None if v in NULL_CELLS else v for f, v in zip(fields, row, strict=True)}
            for row in batched(values, len(fields), strict=True)
        ]
        for values in read_delimited(chunks, name, fields)
    )
    return _read_records(batches, fields, name, "CSV or TSV", start)


def _split_between_rows(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Blocks that end after an even number of quotation marks, unless a stray one prevents it."""
    parts, size, quote_count = [], 0, 0
    for lines in align_to_lines(chunks):
        parts.append(lines)
        size += len(lines)
        quote_count += lines.count(b'"') if b'"' in lines else 0
        if size >= CSV_BLOCK_BYTES * (4 if quote_count % 2 else 1):
            yield b"".join(parts)
            parts, size, quote_count = [], 0, 0
    if size:
        yield b"".join(parts)


def _read_records(
    batches: Iterable[Any], fields: Sequence[str], name: str, format_name: str, start: int = 0
) -> Iterator[Batch]:
    """Each batch is a list or a `RecordBatch`. A list of items gives an event for each entry."""
    missing_fields, other_fields = set(fields), list[str]()
    for records in batches:
        if not isinstance(records, list):
            if events := select_events(records, fields, start):
                start, missing_fields = start + len(records), set()
                yield events
                continue
            records = records.to_pylist()
        rows: Sequence[int] = range(start, start := start + len(records))
        if not {dict}.issuperset(map(type, records)):
            for row, record in zip(rows, records, strict=True):
                if not isinstance(record, Mapping):
                    raise W2VError(f"{name}: row {row + 1:,}: is not an object with fields")
        columns = [
            [find_value(r, f) for r in records]
            if "." in f
            else [r.get(f, MISSING) for r in records]
            for f in fields
        ]
        for field, values in zip(fields, columns, strict=True):
            if field in missing_fields and any(value is not MISSING for value in values):
                missing_fields.remove(field)
        if missing_fields and records:
            other_fields += chain.from_iterable(map(list_field_names, records[:100]))
            if start >= PYTHON_BATCH_ROWS or missing_fields & set(fields[2:]):
                break
        if {list, tuple, np.ndarray} & set(map(type, columns[0])):
            rows, *columns = _explode_lists(rows, columns, name)
        yield [_create_array(*pair, name) for pair in zip(columns, fields, strict=True)], rows
    if start and missing_fields:
        field = min(missing_fields, key=fields.index)
        raise create_field_error(name, field, other_fields, format_name)


def _explode_lists(rows: Sequence[int], columns: list[list[Any]], name: str) -> list[list[Any]]:
    """The rows and columns with an entry for each item. A value that is no list is repeated."""
    exploded: list[list[Any]] = [[] for _ in range(1 + len(columns))]
    for values in zip(rows, *columns, strict=True):
        lists = [v if isinstance(v, list | tuple | np.ndarray) else None for v in values]
        count = 1 if lists[1] is None else len(lists[1])
        for column, value, entries in zip(exploded, values, lists, strict=True):
            if entries is not None and len(entries) != count:
                raise W2VError(f"{name}: row {values[0] + 1:,}: its lists differ in length")
            column.extend([value] * count if entries is None else entries)
    return exploded


def _create_array(values: list[Any], field: str, name: str) -> Any:
    try:
        array = pa.array(values, from_pandas=True)
        if not pa.types.is_nested(array.type):
            return format_uuids(array)
    except CONVERSION_ERRORS:  # several types, or absent values
        pass
    for value in values:
        if isinstance(value, Mapping):
            names = format_field_names(list_field_names(value, f"{field}."))
            raise W2VError(f"{name}: {field!r} holds an object; choose one of its fields: {names}")
        if isinstance(value, list | tuple | set | np.ndarray):
            raise W2VError(f"{name}: {field!r} holds a list, where a single value is expected")
    values = list(map(_convert_scalar, values))
    try:
        return format_uuids(pa.array(values))
    except CONVERSION_ERRORS:
        return pa.array([None if value is None else to_bytes(str(value)) for value in values])


def _convert_scalar(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return None if value is MISSING or value != value else value
