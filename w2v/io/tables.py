"""Reads delimited text: detects its dialect from a sample, and streams its rows.

Quotation marks quote if that reading is valid and gives rows of equal width. Otherwise they are
text, as in most TSV data sets.
"""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, takewhile
from operator import attrgetter, methodcaller
lazy import json

from w2v.errors import Message, W2VError, require
from w2v.io.inputs import MAX_LINE_LENGTH, open_input, stream_lines
from w2v.io.locations import Location, get_display_name
from w2v.io.signatures import HEAD_BYTES, Format, identify_format
from w2v.io.table_output import get_table_format
from w2v.runtime.log import get_logger
lazy from w2v.io.parquet import open_parquet

type RowTest = Callable[[list[str]], object]

BLANKS = " \t"  # other white space belongs to a word, as in a corpus
DELIMITERS = ("\t", ";", ",", "|")
ANY_BLANKS = " "  # as a delimiter, any run of BLANKS
NO_DELIMITER = "\0"  # for a single column, whose commas are text
SAMPLE_LINES, MAX_HEADER_ROWS, MAX_COLUMNS = 1000, 50, 256

KNOWN_COLUMN_NAME = re.compile(r"(?i)count|freq\w*|score|similarity|(word|sentence)[ _]?[2b]")
INDEX_NAME = re.compile(r"|Unnamed: \d+(\.\d+)?")
ID_NAME = re.compile(r"(?i)(.*[ _.-]|q|question)?(id|idx|index)")
QUOTED_WORD = re.compile(r'(?<![^ \t])"')
WORD = re.compile(f"[^{BLANKS}]+")

log = get_logger(__name__)


class Dialect(csv.excel):
    """A `csv.Dialect` that also has the table's width."""

    strict = True
    column_count = 0  # the most common width of the data rows, or 0 if there is none

    def __init__(
        self,
        delimiter: str,
        is_quoted: bool = True,
        escapechar: str | None = None,
        skipinitialspace: bool = True,
    ) -> None:
        self.delimiter, self.escapechar = delimiter, escapechar
        self.skipinitialspace = skipinitialspace
        self.quoting = csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE
        super().__init__()


@dataclass(slots=True)
class _Record:
    lines: list[str]
    cells: list[str]
    is_valid: bool = True  # False if its quoting is invalid, so that it was split as plain text


@dataclass
class _Reading:
    dialect: Dialect
    data_line_count: int  # the lines in data rows of the dialect's width
    line_count: int  # the lines in all rows of that width, such as the header
    rank: int  # see `_rank_quoting`


def detect_dialect(
    sample: str,
    delimiters: Iterable[str] = (*DELIMITERS, ANY_BLANKS),
    is_data_row: RowTest | None = None,
    *,
    is_complete: bool = True,
) -> Dialect:
    """Detect the delimiter, quoting and escapes of the table that starts with `sample`.

    The delimiter is the one that puts most lines in equally wide rows that pass `is_data_row`,
    and the earliest wins a tie. Unless `is_complete`, the last record may be truncated.
    """
    lines = list(io.StringIO(sample, newline=""))
    if not is_complete and len(lines) > 1 and not sample.endswith(("\n", "\r")):
        lines.pop()
    results = [_detect_quoting(lines, item, is_data_row, is_complete) for item in delimiters]
    return max(results, key=attrgetter("data_line_count")).dialect


def _detect_quoting(
    lines: list[str], delimiter: str, is_data_row: RowTest | None, is_complete: bool
) -> _Reading:
    """The best reading of `lines` with `delimiter`."""
    first_line = next((line for line in lines if delimiter in line), "")
    is_spaced = delimiter == ANY_BLANKS or f"{delimiter} " in first_line

    def try_dialect(is_quoted: bool, escapechar: str | None = None) -> _Reading:
        dialect = Dialect(delimiter, is_quoted, escapechar, is_spaced)
        records = list(_read_records(lines, [dialect], is_data_row))
        if not is_complete:
            records = _close_last_record(records, dialect)
        widths: Counter[int] = Counter()
        data_widths: Counter[int] = Counter()
        for record in records:
            if cells := trim_cells(record.cells):
                width = len(cells if is_data_row else record.cells)
                widths[width] += len(record.lines)
                if is_data_row(cells) if is_data_row else width > 1:
                    data_widths[width] += len(record.lines)
        dialect.column_count, line_count = data_widths.most_common(1)[0] if data_widths else (0, 0)
        rank = _rank_quoting(records, dialect) if is_quoted else 0
        return _Reading(dialect, line_count, widths[dialect.column_count], rank)

    if not any('"' in line for line in lines):
        return try_dialect(is_quoted=delimiter != ANY_BLANKS)
    quoted, plain = try_dialect(True), try_dialect(False)
    if any('\\"' in line for line in lines):
        # A writer that doubles marks also quotes their cell, so escapes win a tie, except in TSV.
        readings = [try_dialect(True, "\\"), quoted][:: -1 if delimiter in BLANKS else 1]
        quoted = max(readings, key=attrgetter("data_line_count", "rank"))
    gain = plain.data_line_count - quoted.data_line_count
    if quoted.rank < 0:
        return plain if gain >= 0 else quoted
    return plain if gain > 0 and plain.line_count > quoted.line_count else quoted


def _close_last_record(records: list[_Record], dialect: Dialect) -> list[_Record]:
    """Join the last lines into one record if the sample ends inside a quoted cell."""
    start = next((index for index, record in enumerate(records) if not record.is_valid), None)
    if start is None:
        return records
    lines = [line for record in records[start:] for line in record.lines]
    last = _parse_record(iter([*lines, '"']), dialect)
    # After a stray mark, the following lines are still rows.
    is_stray = len(lines) > 2 and all(dialect.delimiter in line for line in lines if line.strip())
    if (
        len(last.lines) <= len(lines)
        or not last.is_valid
        or (is_stray and dialect.delimiter != ",")
    ):
        return records
    return [*records[:start], _Record(lines, records[start - 1].cells if start else last.cells)]


def _rank_quoting(records: list[_Record], dialect: Dialect) -> int:
    """1 if a program could have written the quoting in `records`, and otherwise negative."""
    if invalid_count := sum(not record.is_valid for record in records):
        return -invalid_count
    if dialect.delimiter == ANY_BLANKS:  # R quotes in every row, but one quoted word is a token
        texts = [record.lines[0] for record in records if record.cells]
        is_quoted = texts and all(QUOTED_WORD.search(text) for text in texts[1:] or texts)
        return 1 if is_quoted or any('"""' in text for text in texts) else -1
    if dialect.delimiter in ("\t", NO_DELIMITER):  # a program that quotes escapes every mark
        escaped_quote = f'{dialect.escapechar or '"'}"'
        for record in records:
            parts = (part for cell in record.cells for part in re.findall(r'\w?"\w?', cell))
            text = "".join(record.lines)
            if any(part.replace('"', escaped_quote) not in text for part in parts):
                return -1
    return 1


def read_rows(
    lines: Iterable[str], dialect: Dialect, is_data_row: RowTest | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of each row's first line, and its cells. `lines` may lack line ends.

    A line is split as plain text if its quoting is invalid, or if a quoted cell would absorb
    lines that pass `is_data_row`.
    """
    line_number = 1
    for record in _read_records(lines, _add_escapes(dialect), is_data_row or (lambda _: False)):
        yield line_number, record.cells
        line_number += len(record.lines)


def _add_escapes(dialect: Dialect) -> list[Dialect]:
    """`dialect` and its variant with backslash escapes, which may first occur after the sample."""
    if dialect.quoting == csv.QUOTE_NONE or dialect.escapechar:
        return [dialect]
    return [dialect, Dialect(dialect.delimiter, True, "\\", dialect.skipinitialspace)]


def split_line(line: str, dialect: Dialect) -> list[str]:
    """The trimmed cells of a single row."""
    if '"' not in line:
        return trim_cells(_split_plain(line, dialect))
    return trim_cells(next(read_rows([line], dialect))[1])


def trim_cells(cells: list[str]) -> list[str]:
    """`cells` without blanks around each, and without the empty ones at the end."""
    cells = [cell.strip(BLANKS) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _read_records(
    lines: Iterable[str], dialects: list[Dialect], is_data_row: RowTest | None
) -> Iterator[_Record]:
    """Parse each record with the first of `dialects` under which it is valid."""
    source, is_quoted = iter(lines), dialects[0].quoting != csv.QUOTE_NONE
    lookahead: deque[str] = deque()

    def read_line() -> str | None:
        return lookahead.popleft() if lookahead else next(source, None)

    for line in iter(read_line, None):
        has_quotes = is_quoted and '"' in line
        for dialect in dialects if has_quotes else ():
            record = _parse_record(chain([line], iter(read_line, None)), dialect)
            if record.is_valid and not _has_stray_quotes(record, dialects[0], is_data_row):
                yield record
                break
            lookahead.extendleft(reversed(record.lines[1:]))
        else:
            yield _Record([line], _split_plain(line, dialects[0]), not has_quotes)


def _parse_record(lines: Iterator[str], dialect: Dialect) -> _Record:
    """Read one record with the `csv` module. If it is invalid, it has the lines read so far."""
    consumed: list[str] = []

    def prepare_line(line: str) -> str:
        consumed.append(line)
        if dialect.escapechar:
            line = escape_lone_backslashes(line)
        if dialect.delimiter == ANY_BLANKS:
            line = line.replace("\t", " ")
        return line if line.endswith(("\n", "\r")) else f"{line}\n"

    try:
        return _Record(consumed, next(csv.reader(map(prepare_line, lines), dialect)))
    except csv.Error:
        return _Record(consumed, [], is_valid=False)


def escape_lone_backslashes(line: str) -> str:
    """Double each backslash that escapes no quotation mark or backslash, which `csv` would drop."""
    return re.sub(r'(\\["\\])|\\', lambda match: match[1] or "\\\\", line)


def _split_plain(line: str, dialect: Dialect) -> list[str]:
    line = line.rstrip("\r\n")
    return WORD.findall(line) if dialect.delimiter == ANY_BLANKS else line.split(dialect.delimiter)


def _has_stray_quotes(record: _Record, dialect: Dialect, is_data_row: RowTest | None) -> bool:
    """Whether two stray quotation marks join separate rows, or cells of a TSV row, in `record`."""
    width = min(len(record.cells), dialect.column_count or len(record.cells))
    if len(record.lines) == 1:
        return width < dialect.column_count == record.lines[0].count("\t") + 1 and (
            dialect.delimiter == "\t"
        )
    rows = [_split_plain(line, dialect) for line in record.lines if line.strip()]
    if not is_data_row:
        has_ids = any(all(map(str.isdecimal, column)) for column in zip(*rows, strict=False))
        return has_ids and dialect.delimiter in BLANKS and min(map(len, rows)) >= width

    def is_full_row(cells: list[str]) -> bool:
        return len(cells) >= width and bool((trimmed := trim_cells(cells)) and is_data_row(trimmed))

    return is_majority(is_full_row, rows) or (
        is_full_row(rows[0]) and not is_full_row(record.cells)
    )


def align_header(header: list[str], column_count: int) -> list[str]:
    """`header` with an empty name for the index column, which R's write.table leaves out."""
    return ["", *header] if header and len(header) == column_count - 1 else header


def count_index_columns(header: list[str]) -> int:
    """The number of leading columns that hold a data frame's index: row numbers or row names."""
    return len(list(takewhile(INDEX_NAME.fullmatch, header)))


def is_empty_row(cells: list[str], index_count: int = 0) -> bool:
    """Whether `cells` hold nothing but the row numbers in the first `index_count` columns."""
    if index_count and all(map(str.isdecimal, cells[:index_count])):
        return all(cell.strip() in ("", "NA") for cell in cells[index_count:])  # R writes NA
    return not any(map(str.strip, cells))


class Table:
    """A table in a file. Iteration yields the trimmed cells of each nonempty row, once.

    `is_data_row` tells data from titles, and the right delimiter from the others.
    """

    def __init__(
        self,
        location: Location,
        is_data_row: RowTest,
        delimiters: Sequence[str],
        encoding: str | None = None,
        comments: tuple[str, ...] = (),
    ) -> None:
        self.name = get_display_name(location)
        self._is_data_row, self._comments = is_data_row, comments
        self.head: list[str] = []  # the sampled lines, from the first that is not skipped
        self._tail, size = stream_lines(location, encoding), 0
        for line in self._tail:
            self.head.append(line)
            if (size := size + len(line)) > MAX_LINE_LENGTH or len(self.head) == SAMPLE_LINES:
                break
        sample = "".join(f"{line}\n" for line in self.head if not line.startswith(comments))
        is_complete = size <= MAX_LINE_LENGTH and len(self.head) < SAMPLE_LINES
        self.dialect = detect_dialect(sample, delimiters, is_data_row, is_complete=is_complete)
        # The most common width of the data rows, or 0 if there is none.
        self.width = self.dialect.column_count if self.dialect.column_count <= MAX_COLUMNS else 0
        if not self.dialect.column_count:  # a message will show the cells
            self.dialect = detect_dialect(sample, delimiters)
        self.dialect.skipinitialspace = True
        self.split: Callable[[str], list[str]] | None = None  # replaces `dialect`, line by line
        self.header: list[str] = []
        self.line_number = 0  # of the current row, whose cells are `cells`
        self.index_count = 0  # leading columns that hold a data frame's row numbers
        self._skipped_line_count = 0
        self._load_sample()
        if not self.sample:
            raise W2VError(f"{self.name}: is empty")

    def __iter__(self) -> Iterator[list[str]]:
        return self._read_rows(chain(self.head, self._tail))

    def read_records(self, lines: Iterable[str] | None = None) -> Iterator[tuple[str, list[str]]]:
        """Yield the text and untrimmed cells of every record, and keep `line_number` at it."""
        source = chain(self.head, self._tail) if lines is None else iter(lines)
        delimiter = self.dialect.delimiter
        split = self.split or (
            WORD.findall if delimiter == ANY_BLANKS else methodcaller("split", delimiter)
        )
        is_quoted = not self.split and self.dialect.quoting != csv.QUOTE_NONE
        # Up to the first quotation mark, each line is a record.
        for line_number, line in enumerate(source, self._skipped_line_count + 1):
            self.line_number = line_number
            if is_quoted and '"' in line:
                break
            yield line, split(line)
        else:
            return
        dialects, next_number = _add_escapes(self.dialect), self.line_number
        for record in _read_records(chain([line], source), dialects, self._is_data_row):
            self.line_number, next_number = next_number, next_number + len(record.lines)
            yield "\n".join(record.lines), record.cells

    def _read_rows(self, lines: Iterable[str]) -> Iterator[list[str]]:
        is_trimmed = self.split or (
            self.dialect.delimiter == ANY_BLANKS and self.dialect.quoting == csv.QUOTE_NONE
        )
        for text, cells in self.read_records(lines):
            self.cells = cells if is_trimmed else trim_cells(cells)
            if self.index_count and is_empty_row(cells, self.index_count):
                continue
            if self.cells and not text.startswith(self._comments):
                yield self.cells

    def _load_sample(self) -> None:
        """Split the sampled lines into `sample` (rows) and `columns` (of the full-width rows)."""
        rows = [(self.line_number, cells) for cells in self._read_rows(self.head)]
        self._line_numbers, self.sample = [row[0] for row in rows], [row[1] for row in rows]
        if rows:
            self.line_number, self.cells = rows[0]  # the row that an error message shows
        full_rows = [cells for cells in self.sample if len(cells) == self.width]
        self.columns = [[cells[index] for cells in full_rows] for index in range(self.width)]

    def require_rows(self, expected: str, is_data_row: RowTest | None = None) -> None:
        """Raise W2VError unless the sample has a data row. `expected` describes one."""
        if self.width and any(map(is_data_row or self._is_data_row, self.sample)):
            return
        *titles, last_row = [row for row in self.sample if not is_empty_row(row, 1)] or self.sample
        is_header = all(not cell or cell[0].isalpha() for cell in last_row)
        if is_header and (not titles or (len(titles) == len(titles[0]) == 1 < len(last_row))):
            names = format_cells(last_row)
            raise W2VError(f"{self.name}: has no rows with {expected}, only the header {names}")
        if self.sample[1:] and any(map(KNOWN_COLUMN_NAME.fullmatch, self.cells)):
            self.line_number, self.cells = self._line_numbers[1], self.sample[1]
        raise self.create_row_error(expected)

    def skip_header(self, is_first_row: RowTest, is_data: RowTest = lambda _: False) -> None:
        """Start at the first row that passes `is_first_row`, or above it while `is_data` holds.

        The row above that becomes `header`.
        """
        rows = self.sample
        start = next(
            (i for i, cells in enumerate(rows[:MAX_HEADER_ROWS]) if is_first_row(cells)), 0
        )
        # Any row below a known column name is data, even a malformed one.
        headers = [i for i in range(start) if any(map(KNOWN_COLUMN_NAME.fullmatch, rows[i][1:]))]
        while start and (is_data(rows[start - 1]) or (headers and start > headers[-1] + 1)):
            start -= 1
        # In prose, some line passes by chance.
        index_count = count_index_columns(rows[start - 1])
        body = [cells for cells in rows[start:] if not is_empty_row(cells, index_count)]
        if not (start and is_majority(lambda cells: is_first_row(cells) or is_data(cells), body)):
            return
        self.header, header_line = rows[start - 1], self._line_numbers[start - 1]
        log.info(
            "%s: a header ends at line %d: %s", self.name, header_line, format_cells(self.header)
        )
        self._skipped_line_count = header_line + "".join(self.header).count("\n")
        del self.head[: self._skipped_line_count]
        self._load_sample()
        self._detect_index()

    def _detect_index(self) -> None:
        """Set `index_count` to the number of unnamed leading columns of row numbers."""
        integer_columns = list(takewhile(lambda cells: "".join(cells).isdecimal(), self.columns))
        # Below a short header that starts with `id`, the unnamed column is the last one.
        has_own_ids = ID_NAME.fullmatch(self.header[0][:100]) and not (
            self.width > 1 and all(cell[-1:].isdigit() for cell in self.columns[1])
        )
        if integer_columns and len(set(cells := self.columns[0])) == len(cells) and not has_own_ids:
            self.header = align_header(self.header, self.width)
        self.index_count = min(count_index_columns(self.header), len(integer_columns))
        if self.index_count:
            self._load_sample()

    def find_columns(self, pattern: re.Pattern[str]) -> list[int]:
        """The indices of the columns whose names match `pattern`."""
        return [
            i for i, name in enumerate(self.header[: self.width]) if pattern.fullmatch(name[:100])
        ]

    def create_error(self, cause: object) -> W2VError:
        return W2VError(t"{self.name}: line {self.line_number}: {cause}")

    def create_row_error(self, expected: str, remedy: Message = "") -> W2VError:
        """An error that shows the current row."""
        cause = f"expected {expected}, and found {format_cells(self.cells)}"
        return self.create_error(t"{cause}; {remedy}" if remedy else cause)


def read_columns(location: Location, names: Sequence[str]) -> list[list[str]] | None:
    """The cells of `names` in each row of a JSON or Parquet table, or None for any other file."""
    if get_table_format(location) not in ("json", "jsonl", "parquet"):
        return None
    name = get_display_name(location)
    schema_error = W2VError(f"{name}: expected records with the fields {', '.join(names)}")
    with open_input(location) as stream:
        head = stream.read(HEAD_BYTES)
        file_format = Format.JSON if head.strip() == b"[]" else identify_format(head)
        try:
            if file_format is Format.PARQUET:
                with open_parquet(stream, name, head) as file:
                    if not set(names) <= set(file.schema_arrow.names):
                        raise schema_error
                    records = file.read(list(names)).to_pylist()
            elif file_format not in (Format.JSON, Format.JSON_LINES):
                return None
            elif head.strip() != b"[]" and any(f'"{key}"'.encode() not in head for key in names):
                raise schema_error
            elif file_format is Format.JSON:
                records = json.loads(head + stream.read())
            else:
                records = map(json.loads, filter(bytes.strip, (head + stream.read()).splitlines()))
            return [["" if row[key] is None else str(row[key]) for key in names] for row in records]
        except KeyError, TypeError:
            raise schema_error from None
        except (ValueError, OSError, RecursionError) as error:
            cause = str(error).partition("\n")[0]
            raise W2VError(f"{name}: is damaged or truncated ({cause})") from error


def format_cells(cells: list[str]) -> str:
    return ", ".join([repr(cell[:30]) for cell in cells[:12]] + ["..."] * (len(cells) > 12))


def get_cell(cells: list[str], column: int) -> str:
    return cells[column] if column < len(cells) else ""


def parse_columns(columns: Sequence[int], count: int) -> list[int]:
    """Check the user's 1-based `columns`, and return them 0-based."""
    is_valid = len(columns) == len(set(columns)) == count and min(columns) > 0
    require(is_valid, t"`columns` takes {count} different columns, from 1")
    return [column - 1 for column in columns]


def filter_columns(columns: Iterable[int], *predicates: Callable[[int], object]) -> list[int]:
    """Apply each predicate in turn, unless it would leave no column."""
    remaining = list(columns)
    for predicate in predicates:
        remaining = list(filter(predicate, remaining)) or remaining
    return remaining


def is_majority[T](predicate: Callable[[T], object], values: Sequence[T]) -> bool:
    return 2 * sum(map(bool, map(predicate, values))) > len(values)
