"""Reads a CSV or TSV table that has each vector in one cell, as a printed list."""

import csv
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import to_text
from w2v.errors import W2VError
from w2v.io.tables import (
    BLANKS,
    DELIMITERS,
    Dialect,
    align_header,
    count_index_columns,
    detect_dialect,
    format_cells,
    is_empty_row,
    is_majority,
    read_rows,
)
from w2v.vectors._word_list import WordList
from w2v.vectors.formats.layout import INTEGER, MAX_ROW_BYTES, MAX_SIZE, NUMBER, SAMPLE_LINE_COUNT
from w2v.vectors.formats.parquet import PANDAS_INDEX, select_word_columns
from w2v.vectors.geometry import Matrix

HINT_BYTES, SAMPLE_BYTES = 1 << 14, 1 << 18
_VALUE = r"(?:np\.\w+\()?-?\d[\d.e+-]*+\)?"
_FRACTION = r"-?\d++\.[\de+-]++"  # a list without brackets has points, unlike a decimal comma
LIST_START = re.compile(rf"\s*(?:[\[({{]{{1,2}}\s*{_VALUE}[,\s]+{_VALUE}|{_FRACTION}[, ]+-?\d+\.)")
# A quick test that spares other files the detection of a dialect.
LIST_HINT = re.compile(
    rf'[,;|\t"] ?[\[({{][\[\sn\d-]|\n[\[({{]{_VALUE}, ?{_VALUE}|["\t]{_FRACTION},|"{_FRACTION} '
)


class ListTable(NamedTuple):
    dialect: Dialect
    names: list[str]
    word_column: int
    list_column: int
    skipped_row_count: int  # the titles and the header


def detect_list_table(name: str, head: bytes) -> ListTable | None:
    """None unless most rows in `head` have a list of numbers. Refuses ambiguous columns."""
    if not LIST_HINT.search(to_text(head[:HINT_BYTES])):
        return None
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    lines, is_complete = _decode_lines(head[:SAMPLE_BYTES]), len(head) < SAMPLE_BYTES
    dialect = detect_dialect("".join(lines), DELIMITERS, _has_list, is_complete=is_complete)
    rows = [cells for _, cells in islice(read_rows(lines, dialect), 2 * SAMPLE_LINE_COUNT)]
    data = [cells for cells in rows if _has_list(cells)]
    if not data or 2 * len(data) < sum(len(cells) == len(data[0]) for cells in rows):
        return None
    columns = list(zip(*[cells for cells in data if len(cells) == len(data[0])], strict=True))
    names = [str(number) for number in range(1, len(columns) + 1)]
    first = next(i for i, cells in enumerate(rows) if any(cells[1:]))  # a title has one cell
    if has_header := not _has_list(rows[first]):
        names = [cell.strip() for cell in align_header(rows[first], len(names))]
    if len(names) != len(columns):
        return None
    keys = [PANDAS_INDEX if count_index_columns(names) else names[0], *names[1:]]
    kinds = dict(zip(keys, map(_classify_cells, columns), strict=True))
    words = select_word_columns(kinds)
    lists = [key for key, kind in kinds.items() if kind == "float list"]
    if len(words) != 1 or len(lists) != 1 or len(kinds) != len(names):
        raise W2VError(
            f"{name}: expected one column of words and one of lists of numbers, found the row"
            f" {format_cells(data[0])}; name the words' column word, and drop any other lists"
        )
    return ListTable(dialect, names, keys.index(words[0]), keys.index(lists[0]), first + has_header)


def read_list_rows(
    name: str, head: bytes, stream: BinaryIO, table: ListTable
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield each row's word and vector."""
    read_line = partial(stream.readline, MAX_ROW_BYTES)
    lines = chain.from_iterable(
        map(_decode_lines, chain([head + read_line()], iter(read_line, b"")))
    )
    size, width, index_count = 0, len(table.names), count_index_columns(table.names)
    for line, cells in islice(read_rows(lines, table.dialect), table.skipped_row_count, None):
        if is_empty_row(cells, index_count):
            continue
        try:
            if len(cells) != width or not (word := cells[table.word_column].strip(BLANKS)):
                raise ValueError(f"expected {width} cells with a word, found {format_cells(cells)}")
            values = _parse_values(cells[table.list_column].strip())
            if len(values) != (size := size or int(np.clip(len(values), 1, MAX_SIZE))):
                raise ValueError(f"expected {size} values, found {len(values)}")
        except ValueError as error:
            raise W2VError(f"{name}: line {line}: {error}") from None
        yield word, values


def read_list_table(
    name: str, head: bytes, stream: BinaryIO, table: ListTable, limit: int | None
) -> tuple[WordList, Matrix]:
    words, data = [], bytearray()
    for word, values in islice(read_list_rows(name, head, stream, table), limit):
        words.append(word)
        data += values.data
    return WordList(words), np.frombuffer(data, np.float32).reshape(len(words), -1)


def _parse_values(cell: str) -> NDArray[np.float32]:
    if "..." in cell:
        raise ValueError("the array was abbreviated with ...; convert it with .tolist() to save it")
    text = re.sub(r"np\.\w+\(([^)]*)\)", r"\1", cell) if "np." in cell else cell
    try:
        if text.startswith(tuple("[({")) == text.endswith(tuple("])}")):
            with np.errstate(all="ignore"):  # the caller reports a row that is not finite
                return np.array(text.strip("[](){}").replace(",", " ").split(), np.float32)
    except ValueError:
        pass
    raise ValueError(f"expected a list of numbers, found {cell[:40]!r}")


def _decode_lines(data: bytes) -> list[str]:
    return list(map(to_text, data.removeprefix(b"\xef\xbb\xbf").splitlines(keepends=True)))


def _has_list(cells: list[str]) -> bool:
    return len(cells) > 1 and any(map(LIST_START.match, cells))


def _classify_cells(cells: tuple[str, ...]) -> str:
    if is_majority(LIST_START.match, cells):
        return "float list"
    if all(map(INTEGER.fullmatch, cells)):
        return "integer"
    return "float" if all(map(NUMBER.fullmatch, cells)) else "text"
