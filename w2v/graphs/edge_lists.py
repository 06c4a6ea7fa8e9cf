"""Reads edges from delimited text, Parquet or Python pairs."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from math import inf
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from pyarrow import record_batch
lazy from pyarrow.csv import WriteOptions, write_csv
lazy from pyarrow.types import is_nested

from w2v.corpus.input_files import OpenFile
from w2v.corpus.records.fields import format_uuids
from w2v.corpus.settings import CorpusSettings
from w2v.corpus.tokens import escape_token, to_bytes, to_text
from w2v.errors import Message, W2VError
from w2v.graphs._edges import split_edges
from w2v.graphs.settings import WalkSettings
from w2v.io import Location, get_display_name, open_input
from w2v.io.inputs import MAX_LINE_LENGTH
from w2v.io.parquet import open_parquet
from w2v.io.signatures import Format, check_format
from w2v.io.tables import (
    ANY_BLANKS,
    BLANKS,
    SAMPLE_LINES,
    align_header,
    count_index_columns,
    detect_dialect,
    filter_columns,
    get_cell,
    is_empty_row,
    is_majority,
    read_rows,
    split_line,
    trim_cells,
)
from w2v.runtime.log import get_logger
from w2v.runtime.threads import parallel_map

type Weights = NDArray[np.float64]

BLOCK_BYTES, BATCH_EDGES = 1 << 18, 1 << 14
MAX_HEADING_ROWS, MAX_RECORD_LINES = 10, 100

COMMENT_MARKS = ("#", "%")
INTEGER = re.compile(r"-?[0-9]+")
SERIAL = re.compile(r"([0-9]+)|^.$")
NUMBER = re.compile(r"[-+]?([0-9]+([.,][0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
# Unix time since 1989 in seconds or finer units, a year, or YYYYMMDD.
TIMESTAMP = re.compile(r"(1\d{9}(\d{3})*|[6-9]\d{8})(\.\d+)?|(19|20)\d\d([01]\d[0-3]\d)?")
# What NetworkX's write_edgelist appends by default, such as {'weight': 2.5}.
ATTRIBUTES = re.compile(rb"(?m)(?<=[ \t,;|])\{('.*)?\}$")
WEIGHT_ATTRIBUTE = re.compile(rb"'weight': (?:np\.\w+\()?([^,)}]+)")

_NODE_NAME = r"(?i)[#%:]*\s*((node|vertex)?[ _.]?({})[ _.]?(node)?[ _.]?(id|name)?|{})".format
SOURCE_NAME = re.compile(_NODE_NAME("source|src|from|start|head|origin", r"(node|id)[ _.]?[1a]"))
TARGET_NAME = re.compile(
    _NODE_NAME("target|tgt|dst|dest|destination|to|end|tail", r"(node|id)[ _.]?[2b]")
)
WEIGHT_NAME = re.compile(r"(?i)(.*[ _.])?weights?|w")
METADATA_NAME = re.compile(
    r"(?i)(.*[ _.])?(time|timestamp|timeset|date|datetime|year|ts|at|id|key|index|type|label"
    r"|class|category|layer|relation)|t|__index_level_\d+__"
)
ROW_ID_NAME = re.compile(r"(?i)(edge[ _.]?)?(id|index)")
COLUMNS_HINT = t"`columns` selects the source, the target and any weight, as in 1,2 or 1,2,3"

log = get_logger(__name__)


class EdgeBatch(NamedTuple):
    nodes: bytes  # a string pool with the source and the target of each edge in turn
    weights: Weights | None  # None in every batch of an unweighted graph
    are_integers: bool = False  # whether the nodes were Python integers


class Row(NamedTuple):
    line_number: int
    text: str
    cells: list[str]


def read_edge_file(location: Location, settings: WalkSettings) -> Generator[EdgeBatch]:
    """Yield the edges of a delimited text or Parquet file, in order."""
    name, encoding = get_display_name(location), settings.encoding
    with open_input(location) as stream:
        file = OpenFile.from_stream(stream, os.fspath(location), name, CorpusSettings(encoding))
        remedies = {Format.NUL_BYTES: t"if it is text, give its `encoding`, such as utf-16"}
        is_parquet = check_format(
            file.head, name, "an edge list", [Format.PARQUET], encoding=encoding, remedies=remedies
        )
        blocks = _split_blocks(_convert_parquet(file) if is_parquet else file.read_utf8(), name)
        head = next(blocks)
        if is_majority(ATTRIBUTES.search, [x for x in head.splitlines() if x and x[0] != ord("#")]):
            blocks = (ATTRIBUTES.sub(_get_weight_attribute, part) for part in chain([head], blocks))
            head = next(blocks)
        yield from EdgeParser(name, head, settings, bool(is_parquet)).parse_blocks(blocks)


def _get_weight_attribute(attributes: re.Match[bytes]) -> bytes:
    return weight[1] if (weight := WEIGHT_ATTRIBUTE.search(attributes[0])) else b"1"


def _convert_parquet(file: OpenFile) -> Iterator[bytes]:
    """Yield the table as CSV with a header. Nested columns are omitted."""
    with file.open_seekable() as stream, open_parquet(stream, file.name) as table:
        columns = [column.name for column in table.schema_arrow if not is_nested(column.type)]
        for index, batch in enumerate(table.iter_batches(BATCH_EDGES, None, columns, False)):
            batch = record_batch(list(map(format_uuids, batch.columns)), batch.schema.names)
            write_csv(batch, text := io.BytesIO(), WriteOptions(include_header=index == 0))
            yield text.getvalue()


def _split_blocks(chunks: Iterable[bytes], name: str) -> Iterator[bytes]:
    """Yield at least one block of whole records, in which each line ends with a line feed."""
    pending = b""
    for chunk in chunks:
        pending += chunk
        if len(pending) < BLOCK_BYTES or pending.endswith(b"\r"):
            continue
        pending = _normalize_line_ends(pending)
        end = pending.rfind(b"\n") + 1
        if len(pending) - end > MAX_LINE_LENGTH:
            raise W2VError(f"{name}: has a line over 4 MB, the limit for a row")
        # After an odd number of quotation marks, a quoted cell may continue in the next chunk.
        cut, quote_count = end, pending.count(b'"', 0, end) if b'"' in pending else 0
        for _ in range(MAX_RECORD_LINES if quote_count % 2 else 0):
            line_end, cut = cut, pending.rfind(b"\n", 0, max(cut - 1, 0)) + 1
            if (quote_count := quote_count - pending.count(b'"', cut, line_end)) % 2 == 0:
                end = cut or end
                break
        if end:
            yield pending[:end]
            pending = pending[end:]
    yield _normalize_line_ends(pending) + b"\n"


def _normalize_line_ends(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def _has_two_cells(cells: list[str]) -> bool:
    return len(cells) > 1


def _is_marked(line: str) -> bool:
    return line.lstrip(BLANKS).startswith(COMMENT_MARKS)


def _find_column(pattern: re.Pattern[str], header: list[str]) -> int | None:
    return next((index for index, name in enumerate(header) if pattern.fullmatch(name[:100])), None)


def _are_in_series(names: Iterable[str], nodes: Iterable[str]) -> bool:
    """Whether each name resembles some node, as n1 resembles n20 and a resembles b."""

    def get_pattern(name: str) -> str:
        return SERIAL.sub(lambda match: "0" if match[1] else "a", name)

    patterns = set(map(get_pattern, filter(SERIAL.search, nodes)))
    return patterns.issuperset(map(get_pattern, names))


class EdgeParser:
    """Detects the layout of an edge list from `head`, its first block, and parses its rows."""

    def __init__(self, name: str, head: bytes, settings: WalkSettings, is_parquet: bool) -> None:
        self._name, self._head, self._is_parquet = name, head, is_parquet
        lines = list(map(to_text, head.split(b"\n", SAMPLE_LINES)[:SAMPLE_LINES]))
        # Lines that start with a comment mark are sampled only if they may be all the edges.
        sample = [line for line in lines if line.strip() and not _is_marked(line)]
        if len(sample) < 2:
            sample = [line for line in lines if not re.match(r"\s*[#%]*(\s|$)", line)]
        text = "".join(re.sub(r"\s#\s[^\"]*$", "", line) + "\n" for line in sample)
        is_complete = len(lines) < SAMPLE_LINES
        self._dialect = detect_dialect(text, is_data_row=_has_two_cells, is_complete=is_complete)
        self._dialect.skipinitialspace = True
        self._comment_column = 2 if self._dialect.delimiter == ANY_BLANKS else inf
        rows, sampled = list(self._split_rows(lines, 1)), set(sample)
        table = [row.cells for row in rows if row.text in sampled]
        unmarked = (row.line_number for row in rows if not _is_marked(row.text))
        self._first_unmarked_line_number = next(unmarked, 0)
        widths = Counter(map(len, filter(_has_two_cells, table)))
        self._width = self._min_width = max(widths, key=widths.__getitem__, default=2)
        self._columns = list(range(min(self._width, 3)))
        self._targets = {get_cell(cells, 1) for cells in table}
        self._has_integer_nodes = bool(table) and all(
            INTEGER.fullmatch(cell) for cells in table[len(table) > 1 :] for cell in cells[:2]
        )
        heading_length = self._read_heading(rows, True if is_parquet else settings.header)
        body = [row for row in rows[heading_length:] if not self._is_comment(row)]
        self._first_line_number = body[0].line_number if body else 1 + len(lines)
        self._width = max(self._width, len(self._header))
        if settings.columns:
            self._columns = [int(column) - 1 for column in settings.columns]
            self._width = max(self._width, max(self._columns) + 1)
        elif body:
            self._columns = self._select_columns(body)
        self._comment_column = self._min_width = max(self._columns) + 1
        columns = [[get_cell(row.cells, index) for row in body] for index in self._columns]
        # pandas writes 17 as 17.0 in a column that has had a missing value.
        self._has_float_nodes = any(
            all(cell.endswith(".0") for cell in column) for column in columns[:2]
        ) and all(INTEGER.fullmatch(cell.removesuffix(".0")) for cell in columns[0] + columns[1])
        self._has_decimal_comma = "," in "".join(chain.from_iterable(columns[2:]))
        if self._header and body:
            selected = ", ".join(repr(get_cell(self._header, index)) for index in self._columns)
            log.info("%s: reading the columns %s", name, selected)

    def _split_rows(self, lines: list[str], first_line_number: int) -> Iterator[Row]:
        """Yield the nonempty rows, without comments at their ends."""
        for number, cells in read_rows(lines, self._dialect, _has_two_cells):
            cells, text = trim_cells(cells), lines[number - 1]
            for index, cell in enumerate(cells[1:] if "#" in text[1:] else (), 1):
                value, *comment = re.split(r"\s+#", cell)
                if index >= self._comment_column and cell[:1] == "#" and not _is_marked(text):
                    del cells[index:]
                elif comment and NUMBER.fullmatch(value):
                    cells[index:] = [value]
            if cells:
                yield Row(first_line_number + number - 1, text, cells)

    def _is_comment(self, row: Row) -> bool:
        """Whether the row starts with a comment mark that cannot be part of a node's name."""
        if not _is_marked(row.text):
            return False
        first_cell, is_bare = row.cells[0], not row.cells[0].strip("#%")
        if first_cell in self._targets and not is_bare:
            return False
        if not self._min_width <= len(row.cells) <= self._width or not all(
            NUMBER.fullmatch(row.cells[index]) for index in self._columns[2:]
        ):
            return True
        if self._has_integer_nodes:  # below the first edge, `#tag 17` links a hashtag to an id
            is_hashtag = first_cell[1:2].isalpha() and INTEGER.fullmatch(get_cell(row.cells, 1))
            return not is_hashtag or row.line_number < self._first_unmarked_line_number
        if is_bare:
            return self._dialect.delimiter in BLANKS and first_cell not in self._targets
        return first_cell.lstrip("#%")[0] in BLANKS

    def _read_heading(self, rows: list[Row], has_header: bool | None) -> int:
        """Find the header, and return the number of rows that precede the edges."""
        self._header: list[str] = []
        self._header_line = b""
        self._uncertain_row: Row | None = None  # a header, unless one of its names occurs again
        data = [row for row in rows if not self._is_comment(row)]
        if rows and rows[0].text.startswith("%%MatrixMarket") and data:
            return rows.index(data[0]) + 1  # that row holds the matrix's size
        if has_header is False or not data:
            return 0
        if start := rows.index(data[0]):
            names = split_line(rows[start - 1].text.lstrip("#% \t"), self._dialect)
            if len(names) == self._width and (has_header or SOURCE_NAME.fullmatch(names[0][:100])):
                self._header = names
                return start
        for index, row in enumerate(data[:MAX_HEADING_ROWS]):
            body = [other.cells for other in data[index + 1 :] if other.cells != row.cells]
            is_header = has_header or self._classify_row(row, body)
            if is_header:
                self._header, self._header_line = row.cells, to_bytes(row.text)
                self._uncertain_row = None
                return rows.index(row) + 1
            if is_header is False:
                break
            self._uncertain_row = self._uncertain_row or row
        return 0

    def _classify_row(self, row: Row, body: list[list[str]]) -> bool | None:
        """True for a header, False for an edge, and None if `body`, the rows below, cannot tell."""
        cells = row.cells
        are_numeric = [
            is_majority(NUMBER.fullmatch, [get_cell(other, index) for other in body])
            for index in range(len(cells))
        ]
        if len(cells) > 2 and count_index_columns(cells) and are_numeric[0] and all(cells[1:]):
            return True
        nodes = {cell for other in body for cell in other[:2]}
        is_repeated = not nodes.isdisjoint(cells[:2])
        if any(map(NUMBER.fullmatch, cells)):  # pandas numbers the columns that have no names
            is_numbered = cells == ["0", "1", "2"][: self._width]
            return is_numbered and bool(body) and not any(map(NUMBER.fullmatch, nodes))
        is_in_series = _are_in_series(cells[:2], nodes)
        if None not in (_find_column(SOURCE_NAME, cells), _find_column(TARGET_NAME, cells)):
            if any(are_numeric) or not (is_repeated or is_in_series):
                return True
            if is_repeated != is_in_series:
                raise self._create_header_error(row)
        if len(cells) > 2 and are_numeric[2] and WEIGHT_NAME.fullmatch(cells[2][:100]):
            return True
        if is_repeated or is_in_series or not body:
            return False
        is_full = max(self._width - 1, 2) <= len(cells) >= len(body[0]) - 1
        is_last = any(map(NUMBER.fullmatch, body[0]))
        return True if is_full and is_last and any(are_numeric) else None

    def _select_columns(self, body: list[Row]) -> list[int]:
        """The indices of the source, the target and any weight."""

        def get_values(index: int) -> list[str]:
            return [get_cell(row.cells, index) for row in body]

        def is_numeric(index: int) -> bool:
            return any(map(NUMBER.fullmatch, get_values(index)))

        def is_time(index: int) -> bool:
            return all(map(TIMESTAMP.fullmatch, get_values(index)))

        def is_named_weight(index: int) -> bool:
            return bool(WEIGHT_NAME.fullmatch(get_cell(header, index)[:100]))

        header = self._header
        if get_values(0) == [str(number) for number in range(1, len(body) + 1)]:
            header = align_header(header, self._width)
        first = count_index_columns(header)
        if header and self._width > 2 and ROW_ID_NAME.fullmatch(header[0]):
            first = 0 if is_named_weight(2) else 1
        source, target = _find_column(SOURCE_NAME, header), _find_column(TARGET_NAME, header)
        nodes = [first, first + 1] if source is None or target is None else [source, target]
        if is_named_weight(nodes[1]) and header[nodes[1]] != "w":
            problem = f"column {nodes[1] + 1} is named {header[nodes[1]]!r}, so it holds no nodes"
            raise self._create_error(body[0], t"{problem}; {COLUMNS_HINT}")
        others = [index for index in range(first, self._width) if index not in nodes]
        if header:
            others = [
                index
                for index in filter_columns(others, is_named_weight)
                if is_named_weight(index)
                or (
                    is_numeric(index) and not METADATA_NAME.fullmatch(get_cell(header, index)[:100])
                )
            ]
        else:  # KONECT has times after the weights
            others[1:] = [index for index in others[1:] if not is_time(index)]
        if len(others) > 1:
            problem = f"has {self._width} columns, of which several could hold the weights"
            raise self._create_error(body[0], t"{problem}; {COLUMNS_HINT}")
        if others and is_time(others[0]) and not is_named_weight(others[0]):
            problem = f"column {others[0] + 1} could hold times or weights"
            raise self._create_error(body[0], t"{problem}; {COLUMNS_HINT}")
        self._header = header
        return nodes + others

    def parse_blocks(self, blocks: Iterable[bytes]) -> Iterator[EdgeBatch]:
        """Yield the edges of `head` and then of `blocks`."""
        line_number, dialect = self._first_line_number, self._dialect
        head = b"".join(self._head.split(b"\n", line_number - 1)[line_number - 1 :])
        uncertain_row, occurrence_count = self._uncertain_row, 0

        def split_block(block: bytes) -> tuple[bytes, tuple[bytes, Weights] | None, int]:
            edges = split_edges(
                block,
                ord(dialect.delimiter),
                dialect.quoting != csv.QUOTE_NONE,
                self._columns,
                self._width,
                self._header_line,
                not self._has_integer_nodes,
            )
            return block, edges, int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))

        for block, edges, line_count in parallel_map(split_block, chain([head], blocks)):
            nodes, weights = edges or self.parse_rows(block, line_number)
            if uncertain_row and occurrence_count <= 2:
                names = {to_bytes(escape_token(cell)) for cell in uncertain_row.cells[:2]}
                occurrence_count += sum(map(names.__contains__, nodes.split(b" ")))
            line_number += line_count
            if self._has_float_nodes:
                nodes = re.sub(rb"(?<![^ ])(-?[0-9]+)\.0 ", rb"\1 ", nodes)
            yield EdgeBatch(nodes, weights if len(self._columns) > 2 else None)
        if uncertain_row and occurrence_count <= 2:
            raise self._create_header_error(uncertain_row)

    def parse_rows(self, block: bytes, line_number: int) -> tuple[bytes, Weights]:
        """Parse a block that has comments, escapes or errors, as `split_edges` parses others."""
        nodes, weights = [], []
        for row in self._split_rows(to_text(block).split("\n"), line_number):
            if self._is_comment(row) or to_bytes(row.text) == self._header_line:
                continue  # concatenated files repeat their header
            if is_empty_row(row.cells, count_index_columns(self._header)):
                continue
            cells = [get_cell(row.cells, index) for index in self._columns]
            if not all(cells) or len(row.cells) > self._width:
                expected = "two nodes and a weight" if cells[2:] else "two nodes"
                problem = f"expected {expected}, and found {row.text[:100]!r}"
                raise self._create_error(row, problem)
            nodes += cells[:2]
            weights.append(self._parse_weight(cells[2], row) if cells[2:] else 1.0)
        return _create_pool(nodes), np.array(weights)

    def _parse_weight(self, text: str, row: Row) -> float:
        # A comma before three digits may separate thousands, unless semicolons delimit the cells.
        # So may a point, among weights with decimal commas.
        is_ambiguous = bool(
            (self._dialect.delimiter != ";" and re.search(r"[1-9].*,\d{3}$", text))
            or (self._has_decimal_comma and re.search(r"\.\d{3}$", text))
        )
        if is_ambiguous or not NUMBER.fullmatch(text):
            problem = f"the weight {text[:60]!r} is not a {'plain ' * is_ambiguous}number"
            raise self._create_error(row, t"{problem}; {COLUMNS_HINT}")
        if not 0 <= (weight := float(text.replace(",", "."))) < inf:
            problem = f"the weight {text[:60]} is {'negative' if weight < 0 else 'too large'}"
            raise self._create_error(row, problem)
        return weight

    def _create_header_error(self, row: Row) -> W2VError:
        problem = f"{row.text[:100]!r} could be a header or an edge"
        return self._create_error(row, t"{problem}; give `header=True` or `header=False`")

    def _create_error(self, row: Row, problem: Message) -> W2VError:
        position = f"row {row.line_number - 1}" if self._is_parquet else f"line {row.line_number}"
        return W2VError(t"{self._name}: {position}: {problem}")


def _create_pool(names: Iterable[str]) -> bytes:
    return to_bytes("".join([f"{escape_token(name)} " for name in names]))


def convert_edges(edges: Iterable[Sequence[Any]]) -> Generator[EdgeBatch]:
    """Yield Python pairs or triples as batches. All must have the length of the first."""
    width = 0
    for batch in batched(enumerate(edges, 1), BATCH_EDGES, strict=False):
        nodes: list[str | int] = []
        weights = []
        for number, edge in batch:
            cells = edge.tolist() if isinstance(edge, np.ndarray) else edge
            is_row = isinstance(cells, tuple | list) and len(cells) in (2, 3)
            if not is_row or len(cells) != (width := width or len(cells)):
                expected = "(source, target)" if width < 3 else "(source, target, weight)"
                raise W2VError(f"edge {number:,}: expected {expected}, and found {edge!r:.100}")
            nodes += (_convert_node(cells[0], number), _convert_node(cells[1], number))
            if width == 3:
                weights.append(_convert_weight(cells[2], number))
        are_integers = all(isinstance(node, int) for node in nodes)
        pool = _create_pool(map(str, nodes))
        yield EdgeBatch(pool, np.array(weights) if weights else None, are_integers)


def _convert_node(node: Any, edge_number: int) -> str | int:
    if isinstance(node, str) and node:
        return node
    if isinstance(node, int) or (isinstance(node, Real) and float(node).is_integer()):
        return int(node)  # type: ignore[arg-type]
    problem = f"the node {node!r:.60} is not a nonempty string or an integer"
    raise W2VError(f"edge {edge_number:,}: {problem}")


def _convert_weight(value: Any, edge_number: int) -> float:
    """NetworkX gives a dictionary of attributes, or None for an edge without a weight."""
    weight = value.get("weight") if isinstance(value, Mapping) else value
    if weight is None:
        return 1.0
    if isinstance(weight, Real) and 0 <= float(weight) < inf:
        return float(weight)
    raise W2VError(f"edge {edge_number:,}: the weight {weight!r:.60} is not a number, 0 or more")
