"""Reads vectors from Parquet: a column of words, and a list column or columns of floats."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
lazy import pyarrow as pa
lazy from pyarrow.compute import list_flatten, list_value_length

from w2v.corpus.sources import resolve_sources
from w2v.corpus.tokens import to_text
from w2v.errors import W2VError
from w2v.io import Location, get_display_name, is_remote, open_input
from w2v.io.parquet import open_parquet
from w2v.io.random_access import RandomAccessFile
from w2v.io.signatures import HEAD_BYTES, Format, identify_format
from w2v.vectors._word_list import WordList
from w2v.vectors.formats.layout import COUNT_COLUMN, ID_COLUMN, MAX_SIZE, WORD_COLUMN
from w2v.vectors.formats.reading import require_row_memory
from w2v.vectors.geometry import Matrix

BATCH_ROW_COUNT = 4096
PANDAS_INDEX = "__index_level_0__"


def is_directory(location: Location) -> bool:
    return os.fspath(location).endswith("/") if is_remote(location) else os.path.isdir(location)


def list_parts(directory: Location) -> tuple[str, ...]:
    """The data files of a directory. Spark saves a model's table in `data`, beside `metadata`."""
    data, metadata = (os.path.join(directory, name) for name in ("data", "metadata"))
    return resolve_sources(data if all(map(os.path.isdir, (data, metadata))) else directory).files


def open_parts(directory: Location) -> Iterator[RandomAccessFile]:
    for path in list_parts(directory):
        with open_input(path) as stream:
            name, head = get_display_name(path), stream.read(HEAD_BYTES)
            if identify_format(head) is not Format.PARQUET:
                raise W2VError(
                    f"{get_display_name(directory)}: is a directory, and {name} in it is not"
                    " Parquet; name one vector file"
                )
            file = RandomAccessFile.from_stream(name, head, stream)
        yield file


def read_parquet(
    name: str, parts: Iterable[RandomAccessFile], limit: int | None
) -> tuple[WordList, Matrix, int]:
    """The first `limit` words and vectors of `parts`, and the total row count."""
    words: list[str | int] = []
    matrix, row_count = np.empty((0, 0), np.float32), 0
    for part in parts:
        with (
            open(part.descriptor, "rb", closefd=False) as stream,
            open_parquet(stream, part.name) as table,
        ):
            first_row, row_count = len(words), row_count + table.metadata.num_rows
            if (stop := min(row_count, limit or row_count)) <= first_row:
                continue
            word_column, value_columns = _select_columns(part.name, table)
            columns = [word_column, *value_columns]
            for batch in table.iter_batches(BATCH_ROW_COUNT, columns=columns, use_threads=False):
                batch = batch.slice(0, stop - len(words))
                start = len(words)
                words += _convert_words(part.name, batch[word_column], start - first_row)
                values = _convert_values(
                    part.name, batch.select(value_columns), start - first_row, matrix.shape[1]
                )
                if start == first_row:
                    require_row_memory(name, stop, values.shape[1])
                matrix.resize((len(words), values.shape[1]), refcheck=False)
                with np.errstate(all="ignore"):  # the caller reports a row that is not finite
                    matrix[start:] = values
                if len(words) == stop:
                    break
        part.check()
    if not words:
        raise W2VError(f"{name}: holds no vectors")
    return WordList(words), matrix, row_count


def select_word_columns(kinds: Mapping[str, str | None]) -> list[str]:
    """The columns that may hold the words, given each column's kind. See `_classify_field`."""
    keys = [key for key, kind in kinds.items() if kind in ("text", "integer")]
    keys = [key for key in keys if not COUNT_COLUMN.fullmatch(key)]
    if len(keys) > 1 and kinds.get(PANDAS_INDEX) == "integer":
        keys.remove(PANDAS_INDEX)
    if not {"float list", "integer list"} & set(kinds.values()):
        return keys
    # Beside a list, the other columns are metadata.
    ids = [key for key in keys if kinds[key] == "text" or ID_COLUMN.fullmatch(key)]
    return list(filter(WORD_COLUMN.fullmatch, keys)) or ids or keys


def _select_columns(name: str, table: Any) -> tuple[str, list[str]]:
    """The names of the word column and the value columns. Each must have only one reading."""
    kinds = {field.name: _classify_field(field) for field in table.schema_arrow}

    def select(kind: str) -> list[str]:
        return [column for column in kinds if kinds[column] == kind]

    keys, lists = select_word_columns(kinds), select("float list") or select("integer list")
    has_values = len(lists) == 1 if lists else len(select("float")) > 1
    if len(keys) == 1 and has_values and len(kinds) == len(table.schema_arrow):
        return keys[0], lists or select("float")
    batch = next(table.iter_batches(1, use_threads=False))
    cells = [
        f"{key[:30]}={str(column[0])[:30]}"
        for key, column in zip(batch.schema.names[:12], batch.columns, strict=False)
    ]
    remedy = "name the words' column word, and drop" if has_values and keys else "drop"
    raise W2VError(
        f"{name}: expected a Parquet table with one column of words and one of lists of numbers,"
        f" found the row {', '.join(cells)}; {remedy} any other columns"
    )


def _classify_field(field: Any) -> str | None:
    types, value_type = pa.types, field.type
    if types.is_dictionary(value_type):
        value_type = value_type.value_type
    if types.is_struct(value_type) and {"indices", "values"} <= set(value_type.names):
        value_type = value_type["values"].type  # a vector of Spark ML
    if types.is_integer(value_type):
        return "integer"
    if types.is_floating(value_type):
        return "integer" if ID_COLUMN.fullmatch(field.name) else "float"
    if str(value_type).removeprefix("large_").removesuffix("_view") in ("string", "binary"):
        return "text"
    element_type = getattr(value_type, "value_type", pa.null())
    if types.is_floating(element_type):
        return "float list"
    return "integer list" if types.is_integer(element_type) else None


def _convert_words(name: str, column: Any, first_row: int) -> list[str | int]:
    words = column.to_pylist()
    for row, word in enumerate(words):
        if isinstance(word, bytes):
            words[row] = to_text(word)
        elif isinstance(word, float) and word.is_integer():
            words[row] = int(word)
        elif not isinstance(word, str | int):
            found = "null" if word is None else word
            raise W2VError(f"{name}: row {first_row + row + 1}: expected a word, found {found}")
    return list(words)


def _convert_values(name: str, batch: Any, first_row: int, size: int) -> np.ndarray:
    """A matrix with NaN for null. `size` is that of the earlier rows, or 0 if there are none."""
    if batch.num_columns > 1:
        values = np.column_stack(
            [column.to_numpy(zero_copy_only=False) for column in batch.columns]
        )
        lengths = np.full(len(values), batch.num_columns)
    else:
        if pa.types.is_struct((column := batch[0]).type):
            if column.field("indices").null_count < len(column):
                raise W2VError(f"{name}: holds sparse vectors; convert them with vector_to_array")
            column = column.field("values")
        values = list_flatten(column).to_numpy(zero_copy_only=False)
        lengths = list_value_length(column).fill_null(0).to_numpy()
    size = size or int(np.clip(lengths[0], 1, MAX_SIZE))
    if (lengths != size).any():
        row = int((lengths != size).argmax())
        raise W2VError(
            f"{name}: row {first_row + row + 1}: expected {size} values, found {lengths[row]}"
        )
    return values.reshape(-1, size)
