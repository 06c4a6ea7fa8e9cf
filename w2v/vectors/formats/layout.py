"""Detects the layout of a classic vector file or a vector table, which have no signature."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import accumulate, dropwhile
from typing import Any, Literal

import numpy as np

from w2v.corpus.tokens import MAX_WORD_BYTES, to_bytes, to_text
from w2v.errors import W2VError
from w2v.io.signatures import Format, create_format_error, identify_format
from w2v.io.table_output import unescape_cell
from w2v.io.tables import (
    BLANKS,
    Dialect,
    align_header,
    count_index_columns,
    detect_dialect,
    is_empty_row,
    is_majority,
    read_rows,
    split_line,
    trim_cells,
)

MAX_SIZE = 100_000
# The maximum length of a row. `detect_layout` takes a head of this many bytes.
MAX_ROW_BYTES = MAX_WORD_BYTES + 30 * MAX_SIZE
SAMPLE_LINE_COUNT, SAMPLE_CELL_COUNT = 20, 12
MIN_UNNAMED_ID = 100  # a column of smaller integers may hold values
PLAIN_BLANKS = Dialect(" ", is_quoted=False)

# The row count and the size. "0 1" is pandas' names for two columns.
HEADER = re.compile(rb'\s*+(?!0\s1\b)"?(\d{1,30})"?(?:\s*+([,;])\s*+|\s++)"?(\d{1,30})[\s,;"]*+')
DEEPLEARNING4J_HEADER = re.compile(rb"(\d{1,30}) (\d{1,5}) \d+\r?\n(?=B64:)")
NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*|,\d+)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)", re.I | re.A)
INTEGER = re.compile(r"-?\d+", re.ASCII)
WORD_AND_VALUE = re.compile(r"\D[,;][-+]?\d++\.\d++(?:e[-+]?\d++)?$", re.I | re.A)
QUOTED_FIRST_CELL = re.compile(r'\s*+".*"[ \t]')
NOT_TEXT = re.compile("[\0-\x08\x0e-\x1f\udc80-\udcff]")

WORD_COLUMN = re.compile("(?i)(word|token|term)s?")
ID_COLUMN = re.compile(
    r"(?i)(word|token|term|name|label|item|node|user|product|sku|.*(id|key|code))s?|entity|vertex"
    r"|index|idx"
)
COUNT_COLUMN = re.compile("(?i)counts?|freq|frequency")
DIMENSION_COLUMN = re.compile(r"[a-zA-Z]|.*\d.*")
EXPORTED_HEADER = ["word", "vector_0"]  # marks a table whose words have w2v's escapes
COLUMN_REMEDY = "save the table with only the words and then the values"


@dataclass(frozen=True)
class Layout:
    size: int
    row_count: int | None  # from the header, if there is one
    start: int  # the byte offset of the first row
    binary: bool = False
    line_end: bytes = b"\n"  # empty in gensim's binary files
    delimiter: bytes = b""  # empty where blanks separate the values
    has_words: bool = True
    dialect: Dialect | None = None  # None unless words are table cells, which may be quoted
    word_column: int = 0  # the number of index columns before the word
    word_type: Literal["text", "escaped", "float"] = "text"
    has_index: bool = False
    headings: tuple[str, ...] = ()  # the skipped lines above the rows

    def parse_word(self, row: bytes) -> tuple[bytes | None, int] | None:
        """The word in a table's `row`, or None if the row is empty, and the offset of its values.

        Returns None instead if a quoted cell continues on the next line.
        """
        assert self.dialect
        delimiter = self.delimiter or None
        row = row.rstrip(b" \t\r" + self.delimiter)
        prefix, *values = row.rsplit(delimiter, self.size) or [row]
        if len(values) < self.size or not NUMBER.fullmatch(to_text(values[-1].strip(b' "'))):
            if row.count(b'"') % 2 and row.count(self.line_end) < SAMPLE_LINE_COUNT:
                return None
            if is_empty_row(split_line(to_text(row), self.dialect), int(self.has_index)):
                return None, 0
        text = to_text(prefix if self.word_type == "escaped" else prefix.rstrip())
        (_, cells), *other_rows = read_rows(text.split("\n"), self.dialect)
        if other_rows or len(cells) <= self.word_column:
            return b"", 0  # parsing the values reports the row
        word, *surplus = cells[self.word_column :]
        word = unescape_cell(word) if self.word_type == "escaped" else word.strip(BLANKS)
        if self.word_type == "float" and _is_whole(word) and not INTEGER.fullmatch(word):
            word = str(int(float(word)))
        return to_bytes(word), len(prefix.rsplit(delimiter, len(surplus))[0] if surplus else prefix)


def detect_layout(name: str, head: bytes) -> Layout:
    """Raise W2VError unless `head` starts a file of vectors, below at most 19 headings."""
    if header := DEEPLEARNING4J_HEADER.match(head):
        return Layout(max(int(header[2]), 1), int(header[1]), header.end())
    line_end = b"\n" if b"\n" in head or b"\r" not in head else b"\r"
    start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    lines = _split_lines(head, start, line_end, 2 * SAMPLE_LINE_COUNT)
    offsets = list(accumulate((len(to_bytes(line)) + 1 for line in lines), initial=start))
    sample = None if HEADER.fullmatch(to_bytes(lines[0])) else _TableSample(name, lines)
    headings: list[str] = []
    for index, line in enumerate(lines[:SAMPLE_LINE_COUNT]):
        if header := HEADER.fullmatch(to_bytes(line)):
            layout = _detect_below_header(header, head, offsets[index + 1], line_end)
            layout = replace(layout, headings=tuple(headings))
        elif sample and sample.is_first_row(index):
            table_layout = sample.detect_columns(index, headings, head, offsets[index], line_end)
            if table_layout is None:
                break
            layout = table_layout
        else:
            headings += filter(None, [line.strip(" \t\r,;")[:40]])
            continue
        if not 1 <= layout.size <= MAX_SIZE:
            raise W2VError(f"{name}: expected 1 to {MAX_SIZE:,} values a row, found {layout.size}")
        return layout
    if not headings:
        raise W2VError(f"{name}: is empty")
    if identify_format(head) is Format.NUL_BYTES:
        raise create_format_error(Format.NUL_BYTES, name, "a vector file")
    raise W2VError(
        f"{name}: is not a vector file: expected the numbers of rows and columns, or a word and"
        f" its values, found {headings[0]!r}"
    )


def _detect_below_header(
    header: re.Match[bytes], head: bytes, start: int, line_end: bytes
) -> Layout:
    row_count, delimiter, size = int(header[1]), header[2] or b"", int(header[3])
    lines = [line for line in _split_lines(head, start, line_end, SAMPLE_LINE_COUNT) if line]
    layout = Layout(size, row_count, start, line_end=line_end, delimiter=delimiter)
    if delimiter:
        return replace(layout, dialect=Dialect(delimiter.decode()))
    # Words may hold any bytes, but in a text file the rest of each line is text.
    suspect_lines = (line for line in lines if NOT_TEXT.search(line.lstrip().partition(" ")[2]))
    if not all(
        _has_trailing_values(split_line(line, PLAIN_BLANKS), size) for line in suspect_lines
    ):
        end = head.find(b" ", start) + 1 + 4 * size
        return replace(layout, binary=True, line_end=b"\n" * (head[end : end + 1] == b"\n"))
    # The classic writer ends each line in a space, and never quotes.
    if len(lines) > 1 and all(QUOTED_FIRST_CELL.match(line) and line[-1] != " " for line in lines):
        return replace(layout, dialect=Dialect(" "))
    return layout


class _TableSample:
    """The first lines of a text file without a header of counts, split into cells."""

    def __init__(self, name: str, lines: list[str]) -> None:
        self._name, self._lines = name, [line.strip("\r") for line in lines]
        text = "\n".join(self._lines) + "\n"
        self._dialect = detect_dialect(text, "\t ;,", _is_data_row, is_complete=False)
        # The rows by the index of their first line.
        self._rows = {
            line_number - 1: self._split_name(line_number - 1) or trim_cells(cells)
            for line_number, cells in read_rows(self._lines, self._dialect, _is_data_row)
        }
        # Names with spaces and damaged rows do not count.
        rows = self._rows.values()
        widths = Counter(
            len(row) for row in rows if row[1:] and all(map(NUMBER.fullmatch, row[1:]))
        )
        self._width = max(widths, key=widths.__getitem__, default=0)

    def _split_name(self, index: int) -> list[str] | None:
        """Among blanks, a tab ends a name with spaces, unless fractions precede the tab."""
        name, tab, values = self._lines[index].strip(BLANKS).partition("\t")
        parts = name.split()[1:]
        are_values = parts and all("." in part and NUMBER.fullmatch(part) for part in parts)
        if self._dialect.delimiter == " " and tab and not are_values:
            return [name, *split_line(values, PLAIN_BLANKS)]
        return None

    def is_first_row(self, index: int) -> bool:
        """Whether line `index` is a row of vectors, rather than a title or the column names."""
        cells, has_point = self._rows.get(index, []), "." in self._lines[index]
        if not _is_data_row(cells):
            if self._dialect.delimiter != " " and len(cells) >= max(self._width - 1, 3):
                return any("." in cell and NUMBER.fullmatch(cell) for cell in cells[1:])  # damaged
            return self._width > 2 and has_point and _has_trailing_values(cells, self._width - 1)
        is_title = 2 * len(cells) < self._width and not has_point  # such as "Vectors 2024"
        return not (is_title or self._is_numbered_header(index))

    def _is_numbered_header(self, index: int) -> bool:
        """Whether line `index` numbers the value columns, as pandas does."""
        cells, is_delimited = self._rows[index], self._dialect.delimiter != " "
        numbers = list(dropwhile(lambda cell: not cell.isdecimal(), cells))
        names = cells[: len(cells) - len(numbers)]
        has_id_name = names and all(not name or ID_COLUMN.fullmatch(name) for name in names)
        first = int(numbers[:1] == ["1"] and bool(has_id_name))
        if len(numbers) < 2 or numbers != [str(first + n) for n in range(len(numbers))]:
            return False
        if any("." in line for line in self._lines[index + 1 :]):
            return bool(is_delimited or has_id_name or len(cells) < self._width)
        is_spreadsheet = self._dialect.delimiter in ",;"
        return bool((is_delimited and has_id_name) or (is_spreadsheet and names and numbers[2:]))

    def detect_columns(
        self, first: int, headings: list[str], head: bytes, start: int, line_end: bytes
    ) -> Layout | None:
        """The layout of the rows from line `first` on, or None if they are not clearly vectors."""
        rows = {index: cells for index, cells in self._rows.items() if index >= first and cells}
        width = self._width or len(rows[first])
        above = [cells for index, cells in self._rows.items() if index < first and cells]
        header = [cell.removeprefix("# ") for cell in above[-1] if cell != "#"] if above else []
        header = align_header(header if self._dialect.delimiter == " " else header[:width], width)
        header = header if len(header) == width else []
        has_index = count_index_columns(header) > 0
        has_names = bool(header) and (has_index or bool(ID_COLUMN.fullmatch(header[0])))
        titles = headings[:-1] if has_names else headings

        # In other text, some line is a word and numbers by chance.
        if titles and not is_majority(_is_data_row, list(rows.values())):
            return None
        if headings[1:] and (len(rows) == 1 or (width == 2 and not has_names)):
            return None
        if width == 2 and not has_names and all(cells[-1].isdecimal() for cells in rows.values()):
            raise W2VError(f"{self._name}: is not a vector file, but a list of words and counts")
        words = [cells[0] for cells in rows.values()]
        if self._dialect.delimiter == " " and is_majority(WORD_AND_VALUE.search, words):
            raise W2VError(
                f"{self._name}: line {first + 1}: {words[0][:40]!r} is a word and a value;"
                " use one separator"
            )

        columns = list(zip(*[row for row in rows.values() if len(row) == width], strict=True))
        word_column = self._find_word_column(header, columns, first) if columns else 0
        layout = Layout(
            width - 1 - word_column, None, start, line_end=line_end, word_column=word_column
        )
        layout = replace(layout, has_index=has_index, headings=tuple(titles))
        words = list(columns[word_column]) if columns else words
        if header[:2] == EXPORTED_HEADER:
            dialect = Dialect(self._dialect.delimiter, skipinitialspace=False)
            return _set_dialect(replace(layout, word_type="escaped"), dialect)
        layout = _set_dialect(
            layout, self._select_dialect(list(rows), has_names or word_column > 0)
        )
        if has_names and all(map(_is_whole, words)):
            is_float = not any(map(INTEGER.fullmatch, words))
            return replace(layout, word_type="float" if is_float else "text")
        if word_column or (header and WORD_COLUMN.fullmatch(header[0])):
            return layout
        if _has_words(head[start:], line_end, layout.delimiter):
            return layout
        return replace(layout, size=width, has_words=False)

    def _select_dialect(self, line_indices: list[int], has_names: bool) -> Dialect | None:
        """None for words between blanks, where quotation marks are characters of a word."""
        dialect, lines = self._dialect, [self._lines[index] for index in line_indices]
        is_quoted = dialect.quoting != csv.QUOTE_NONE
        if dialect.delimiter in ",;":
            return dialect if is_quoted else Dialect(dialect.delimiter)
        if dialect.delimiter == " " and is_quoted:
            return dialect
        if has_names or all(map(QUOTED_FIRST_CELL.match, lines)):
            return dialect if dialect.delimiter == "\t" else Dialect(" ")
        return dialect if any('\t"' in line for line in lines) else None

    def _find_word_column(
        self, header: list[str], columns: list[tuple[str, ...]], first: int
    ) -> int:
        """The first column after any index. Raise W2VError if a later one holds no values."""
        if header[:2] == EXPORTED_HEADER:
            return 0
        names, has_ids = header or ["?"] * len(columns), all(map(_is_whole, columns[0]))
        if count_names := list(filter(COUNT_COLUMN.fullmatch, names[1:])):
            raise W2VError(
                f"{self._name}: line {first}: the column {count_names[0]!r} holds no values;"
                " remove it"
            )
        is_table = bool(header) or self._dialect.delimiter != " "

        def is_key(index: int) -> bool:
            cells = columns[index]
            if is_table and is_majority(_is_text, cells):
                return True
            if has_ids and WORD_COLUMN.fullmatch(names[index]):
                return True
            return bool(ID_COLUMN.fullmatch(names[index])) and all(map(_is_whole, cells))

        def is_metadata(index: int) -> bool:
            if has_dimension_names and not DIMENSION_COLUMN.fullmatch(names[index]):
                return True
            is_axis = names[index] in ("x", "y", "z")
            return bool(header or has_ids) and not is_axis and _may_hold_ids(columns, index)

        index_count = count_index_columns(["" if name == "index" else name for name in header])
        if not header and columns[0][:3] in (("0", "1", "2"), ("1", "2", "3")):
            index_count = 1
        index_count = sum(all(map(_is_whole, cells)) for cells in columns[:index_count])
        has_key = index_count < len(columns) - 1 and is_key(index_count)
        word_column = index_count if has_key else max(index_count - 1, 0)
        has_dimension_names = is_majority(DIMENSION_COLUMN.fullmatch, names[word_column + 1 :])
        for index in range(word_column + 1, len(columns)):
            if is_key(index) or is_metadata(index):
                row = ", ".join(repr(cell[:30]) for cell in self._rows[first][:12])
                label = repr(header[index][:30]) if header else index + 1
                raise W2VError(
                    f"{self._name}: line {first + 1}: the column {label} may hold words, ids or"
                    f" labels rather than values, in the row {row}; {COLUMN_REMEDY}"
                )
        return word_column


def _set_dialect(layout: Layout, dialect: Dialect | None) -> Layout:
    delimiter = dialect.delimiter.strip(" ").encode() if dialect else b""
    return replace(layout, dialect=dialect, delimiter=delimiter)


def _may_hold_ids(columns: list[tuple[str, ...]], index: int) -> bool:
    """Distinct integers, where the other values have fractions or are far smaller."""
    cells = columns[index]
    if len(cells) < 2 or not all(map(_is_whole, cells)) or len(set(cells)) < len(cells):
        return False
    others = [cell for column in columns[1:index] + columns[index + 1 :] for cell in column]
    if all(map(INTEGER.fullmatch, cells)) and is_majority(lambda cell: "." in cell, others):
        return True
    magnitudes = (abs(float(cell)) for cell in others if _is_whole(cell))
    return min(abs(float(cell)) for cell in cells) > MIN_UNNAMED_ID * max(1, *magnitudes, 1)


def _has_words(body: bytes, line_end: bytes, delimiter: bytes) -> bool:
    """False if the first column is all numbers, unless they are distinct integers, hence ids."""
    pattern = rb"(?:^|%b)[ \t]*+([^%b\r\n]+)" % (line_end, re.escape(delimiter) or b" \t")
    cells = []
    for match in re.finditer(pattern, body):
        if not NUMBER.fullmatch(cell := to_text(match[1].strip(b' "'))):
            return True
        if not cell.isalpha():  # nan and inf may be words or values
            cells.append(cell)
    cells = cells[:-1] if len(body) > MAX_WORD_BYTES else cells  # the head may truncate the last
    return all(map(INTEGER.fullmatch, cells)) and len(set(cells)) == len(cells)


def _split_lines(head: bytes, start: int, line_end: bytes, count: int) -> list[str]:
    return list(map(to_text, head[start:].split(line_end, count)[:count]))


def _is_data_row(cells: list[str]) -> bool:
    """Whether most of the last values are numbers, so that a damaged row counts too."""
    return is_majority(NUMBER.fullmatch, cells[1:][-SAMPLE_CELL_COUNT:])


def _has_trailing_values(cells: list[str], size: int) -> bool:
    return len(cells) > size and all(map(NUMBER.fullmatch, cells[-size:]))


def _is_text(cell: str) -> bool:
    return cell not in ("", "NA") and not NUMBER.fullmatch(cell)


def _is_whole(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) and "," not in cell and float(cell).is_integer()


def parse_npy_header(name: str, head: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """The array's shape, whether it is column-major, its dtype, and the offset of its values."""
    stream, npy = io.BytesIO(head), np.lib.format
    try:
        with warnings.catch_warnings(action="ignore"):
            is_version_1 = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            return *read_header(stream), stream.tell()
    except Exception as error:  # the header is Python source, so any exception is possible
        raise W2VError(f"{name}: is a NumPy file whose header is damaged") from error
