"""Parquet, of which only the selected columns are read."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NoReturn

lazy import pyarrow as pa
lazy import pyarrow.compute as pc

from w2v.corpus.input_files import CHUNK_BYTES, OpenFile
from w2v.corpus.records.fields import (
    Batches,
    RecordError,
    Value,
    convert_value,
    create_field_error,
    find_value,
    format_uuids,
    interleave_columns,
)
from w2v.errors import W2VError
from w2v.io.parquet import open_parquet

FORMAT = "Parquet"
MAX_BATCH_ROWS = 4096


def refuse_parquet(file: OpenFile) -> NoReturn:
    with file.open_seekable() as stream, open_parquet(stream, file.name) as table:
        raise create_field_error(file.name, None, _list_columns(table.schema_arrow), FORMAT)


def read_parquet(file: OpenFile, fields: Sequence[str]) -> Batches:
    with file.open_seekable() as stream, open_parquet(stream, file.name) as table:
        columns = Counter(_list_columns(table.schema_arrow))
        for field in fields:
            if field not in columns:
                raise create_field_error(file.name, field, columns, FORMAT)
            if columns[field] > 1:
                problem = f"has {columns[field]} columns named {field!r}; rename one"
                raise W2VError(f"{file.name}: {problem}")
        sizes = [table.metadata.row_group(i).num_rows for i in range(table.num_row_groups)]
        first_row, row_count = 0, sum(sizes)
        for index, size in enumerate(sizes):
            if size > 0 and _is_in_partition(file, first_row, row_count):
                yield from _read_row_group(table, index, fields, file.name, first_row)
            first_row += size


def _list_columns(schema: Iterable[Any], prefix: str = "") -> Iterator[str]:
    for column in schema:
        kind = getattr(column.type, "value_type", column.type)  # a list's entries
        if pa.types.is_struct(kind):
            yield from _list_columns(kind, f"{prefix}{column.name}.")
        else:
            yield prefix + column.name


def _is_in_partition(file: OpenFile, row: int, row_count: int) -> bool:
    """Estimates the row's offset, since pyarrow aborts if asked for that of a damaged column."""
    if not (file.start or file.stop):
        return True
    offset = os.path.getsize(file.path) * row // max(row_count, 1)
    return file.start <= offset and (file.stop is None or offset < file.stop)


def _read_row_group(table: Any, index: int, fields: Sequence[str], name: str, row: int) -> Batches:
    group = table.metadata.row_group(index)
    size = min(CHUNK_BYTES * group.num_rows // max(group.total_byte_size, 1) + 1, MAX_BATCH_ROWS)
    # pyarrow selects a field of a struct by its path, but a list of structs only as a whole.
    lists = [column.name for column in table.schema_arrow if hasattr(column.type, "value_type")]
    columns = {next((name for name in lists if f.startswith(f"{name}.")), f) for f in fields}
    for batch in table.iter_batches(size, [index], sorted(columns), use_threads=False):
        yield interleave_columns([_read_column(batch, field, name, row) for field in fields])
        row += batch.num_rows


def _read_column(batch: Any, field: str, name: str, first_row: int) -> list[Value]:
    if batch.schema.names.count(field) == 1:
        values: list[Any] = batch.column(field).to_pylist()
    else:
        values = _read_nested_column(batch, field)
    for row, value in enumerate(values):
        try:
            if type(value) is not str:
                values[row] = convert_value(value, field)
        except RecordError as error:
            raise W2VError(f"{name}: row {first_row + row + 1}: {error}") from None
    return values


def _read_nested_column(batch: Any, field: str) -> list[Any]:
    try:
        array, counts = select_field(batch.schema.names, batch.columns, field)
    except LookupError:
        return [find_value(record, field) for record in batch.to_pylist()]
    values = iter(array.to_pylist())
    return list(values) if counts is None else [list(islice(values, n)) for n in counts.tolist()]


def select_field(names: list[str], columns: list[Any], field: str) -> tuple[Any, Any]:
    """The field's values, and their number in each record if they lie in a list, or else None.

    Raises LookupError unless exactly one path leads to scalars, through at most one list.
    """
    matches = [
        (field[len(name) + 1 :], values)
        for name, values in zip(names, columns, strict=True)
        if f"{field}.".startswith(f"{name}.") and not pa.types.is_null(values.type)
    ]
    if len(matches) != 1:
        raise LookupError(field)
    (subfield, values), counts = matches[0], None
    if isinstance(values.type, pa.ListType | pa.LargeListType) and not pa.types.is_map(values.type):
        counts, values = pc.list_value_length(values).fill_null(0).to_numpy(), values.flatten()
    if subfield and pa.types.is_struct(values.type):
        values, inner_counts = select_field(values.type.names, values.flatten(), subfield)
        if counts is None or inner_counts is None:
            return values, inner_counts if counts is None else counts
    elif not (subfield or pa.types.is_nested(values.type) or pa.types.is_null(values.type)):
        return format_uuids(values), counts
    raise LookupError(field)
