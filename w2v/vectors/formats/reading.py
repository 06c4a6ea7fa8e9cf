"""Reads the rows of a classic vector file or a vector table.

`RowReader` reads them in one pass, so the input may be a pipe. `LazyBinaryRows` leaves the rows of
a binary file in the page cache, and copies out only those that a query needs.
"""

import sys
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import to_text
from w2v.errors import TruncatedFileError, W2VError, format_message
from w2v.io.locations import translate_os_errors
from w2v.io.random_access import RandomAccessFile
from w2v.runtime.log import get_logger
from w2v.runtime.resources import allocate_pages, require_memory
from w2v.vectors._word_list import WordList
from w2v.vectors.blocks import parallel_for
from w2v.vectors.formats import _records
from w2v.vectors.formats._records import find_binary_rows, read_binary_rows
from w2v.vectors.formats.layout import MAX_ROW_BYTES, Layout
from w2v.vectors.geometry import LazyRows, Matrix, RowIndex
from w2v.vectors.search.kernel import measure_binary_rows

CHUNK_BYTES = 2 << 20
# Memory for all of a header's rows is allocated only after this many bytes have been read.
FIRST_ALLOCATION = 32 << 20
# GloVe ends its file with this row, and leaves it out of the header's count.
GLOVE_UNKNOWN = b"<unk> "

log = get_logger(__name__)


def require_row_memory(name: str, row_count: int, size: int) -> None:
    subject = f"{name}: a matrix of {row_count:,} rows of {size}"
    remedy = format_message(t"read only the first rows with `limit`")
    require_memory(4 * row_count * size, subject, remedy)


class Chunk(NamedTuple):
    data: memoryview
    spans: NDArray[np.int64]
    first_row: int


class RowReader:
    """Finds rows in file order, while threads parse them straight into the matrix.

    `verbatim` reads words as gensim does. With `is_double`, text is parsed into float64.
    """

    def __init__(
        self,
        name: str,
        head: bytes,
        stream: BinaryIO,
        layout: Layout,
        limit: int | None,
        verbatim: bool = False,
        is_double: bool = False,
    ) -> None:
        self._name, self._stream, self._layout = name, stream, layout
        self._unread = memoryview(head)[layout.start :]
        self._line = head.count(layout.line_end or b"\n", 0, layout.start) + 1
        self._syntax, self._verbatim = _records.TextSyntax(layout, verbatim), verbatim
        self._dtype = np.dtype(np.float64 if is_double else np.float32)
        self._limit = limit or sys.maxsize
        self._target_count = (
            self._limit if layout.row_count is None else min(self._limit, layout.row_count)
        )
        self._is_at_end = False
        self._row_bytes = self._dtype.itemsize * layout.size
        self._words = WordList()
        initial_bytes = min(FIRST_ALLOCATION, self._target_count * self._row_bytes)
        # Unlike an array, a mapping grows without a copy.
        self._memory = allocate_pages(max(initial_bytes, self._row_bytes))

    def read(self) -> tuple[WordList, Matrix]:
        self._read_rows()
        if len(self._words) == self._layout.row_count and self._is_glove_unknown_next():
            self._target_count = min(self._target_count + 1, self._limit)
            self._read_rows()
        self._check_end()
        for heading in self._layout.headings:
            log.warning("%s: skipped the heading %r", self._name, heading)
        return self._words, self._get_matrix()[: len(self._words)]

    def _read_rows(self) -> None:
        parallel_for(self._fill, self._generate_chunks())
        while self._get_capacity() == len(self._words) < self._target_count:
            self._grow()
            parallel_for(self._fill, self._generate_chunks())

    def _is_glove_unknown_next(self) -> bool:
        if len(self._unread) < CHUNK_BYTES:
            self._read_more()
        return not self._layout.binary and bytes(self._unread).lstrip().startswith(GLOVE_UNKNOWN)

    def _get_capacity(self) -> int:
        return len(self._memory) // self._row_bytes

    def _get_matrix(self) -> Matrix:
        values = np.frombuffer(self._memory, self._dtype, self._get_capacity() * self._layout.size)
        return values.reshape(-1, self._layout.size)

    def _grow(self) -> None:
        row_count = self._target_count
        if self._layout.row_count is None:
            row_count = min(row_count, len(self._words) * 5 // 4)
        require_row_memory(self._name, row_count, self._row_bytes // 4)
        self._memory.resize(row_count * self._row_bytes)

    def _generate_chunks(self) -> Iterator[Chunk]:
        """Yield rows until the matrix is full or the file ends."""
        while max_row_count := min(self._target_count, self._get_capacity()) - len(self._words):
            chunk = self._find_rows(max_row_count)
            if len(chunk.spans):
                yield chunk
            elif not self._read_more():
                return

    def _find_rows(self, max_row_count: int) -> Chunk:
        data, layout, first_row = self._unread, self._layout, len(self._words)
        spans = np.empty((min(max_row_count, len(data) // (2 * layout.size) + 1), 3), np.int64)
        if not data:
            span_count = byte_count = 0
        elif layout.binary:
            span_count, byte_count, is_malformed = _records.find_binary_rows(
                data, self._words, spans, layout.size, bool(layout.line_end), self._verbatim
            )
            if is_malformed:
                self._fail(
                    f"row {len(self._words) + 1}: expected a word, a space and {self._row_bytes}"
                    f" bytes for {layout.size} values; the row or the header is wrong"
                )
        else:
            span_count, byte_count, self._line = self._syntax.find_rows(
                data, self._words, spans, self._line
            )
        self._unread = data[byte_count:]
        return Chunk(data, spans[:span_count], first_row)

    def _read_more(self) -> bool:
        unread_count = len(self._unread)
        if self._is_at_end:
            return False
        if unread_count > MAX_ROW_BYTES:
            self._fail(f"row {len(self._words) + 1}: has no end within {MAX_ROW_BYTES:,} bytes")
        buffer = np.empty(unread_count + CHUNK_BYTES, np.uint8).data
        buffer[:unread_count] = self._unread
        read_count = self._stream.readinto(buffer[unread_count:])  # type: ignore[attr-defined]
        if not read_count:
            self._is_at_end = True
            # The last line end may be missing.
            read_count = len(self._layout.line_end)
            buffer[unread_count : unread_count + read_count] = self._layout.line_end
        self._unread = buffer[: unread_count + read_count]
        return True

    def _fill(self, chunk: Chunk) -> None:
        data, spans, first_row = chunk
        target = self._get_matrix()[first_row : first_row + len(spans)]
        if self._layout.binary:
            _records.copy_binary_rows(data, spans, target)
        elif (bad_index := self._syntax.parse_rows(data, spans, target)) is not None:
            start, end, line = spans[bad_index]
            row = first_row + bad_index
            word = f" ({self._words[row][:40]!r})" * self._layout.has_words
            self._fail(
                f"line {line}, row {row + 1}{word}: {self._describe_values(bytes(data[start:end]))}"
            )

    def _describe_values(self, values: bytes) -> str:
        """The reason why the `values` of a text row failed to parse."""
        if is_table := self._layout.dialect is not None:
            values = values.replace(self._layout.delimiter or b" ", b" ").replace(b'"', b" ")
        fields = values.split()
        value = np.empty((1, 1), np.float32)
        for field in fields:
            span = np.array([[0, len(field), 0]])
            if self._syntax.parse_rows(memoryview(field + b"\n"), span, value) is not None:
                remedy = "; words go in the first column" * (is_table and field.isalpha())
                return f"expected a number such as -0.5, found {to_text(field[:40])!r}{remedy}"
        cause = f"expected {self._layout.size} values, found {len(fields)}"
        may_be_name = len(fields) > self._layout.size and not is_table and b"." not in fields[0]
        return cause + "; if the word has spaces in it, put a tab after it" * may_be_name

    def _check_end(self) -> None:
        row_count, expected_count = len(self._words), self._layout.row_count
        if expected_count is not None and row_count < self._target_count:
            if self._layout.binary and bytes(self._unread).strip():
                values = len(bytes(self._unread).partition(b" ")[2]) - len(self._layout.line_end)
                self._fail(
                    f"row {row_count + 1} of {expected_count}: expected {self._row_bytes} bytes of"
                    f" values, found {max(values, 0)}; the file is cut short",
                    TruncatedFileError,
                )
            cause = f"ends after row {row_count}: the header promises {expected_count} rows"
            self._fail(cause, TruncatedFileError)
        if row_count < self._limit and self._has_more_data():
            if expected_count is None:
                self._fail(f"line {self._line}: a quoted word has no closing quotation mark")
            self._fail(
                f"row {row_count + 1}: the header promises {expected_count} rows, but more follow"
            )
        if not (row_count or self._verbatim):
            self._fail("holds no vectors")

    def _has_more_data(self) -> bool:
        rest = bytes(self._unread) + self._stream.read(CHUNK_BYTES)
        return bool(rest.strip(b" \t\r\n" + self._layout.delimiter))

    def _fail(self, cause: str, error_type: type[W2VError] = W2VError) -> NoReturn:
        raise error_type(f"{self._name}: {cause}")


SCAN_BYTES = 1 << 20

Starts = NDArray[np.int64]


class LazyBinaryRows(LazyRows):
    """Words lie between the rows, so the requested rows are copied out."""

    def __init__(
        self, file: RandomAccessFile, starts: Starts, size: int, lengths: NDArray[np.float64]
    ) -> None:
        self._file, self._starts, self._lengths = file, starts, lengths
        self.shape = (len(starts), size)

    def __getitem__(self, rows: RowIndex) -> Matrix:
        return read_rows(self._file, self._starts[rows, 0], self.shape[1])

    def compute_norms(self) -> NDArray[np.float64]:
        return self._lengths


def read_rows(file: RandomAccessFile, starts: Starts, size: int) -> Matrix:
    """The float32 rows at the byte offsets `starts`. Nearby rows share one read."""
    values = np.empty((*starts.shape, size), np.float32)
    with translate_os_errors(file.name):
        if not read_binary_rows(file.descriptor, starts.ravel(), values.reshape(-1, size)):
            raise file.create_modified_error()
        file.check()
    return values


def index_binary_rows(
    file: RandomAccessFile, layout: Layout, limit: int | None
) -> tuple[WordList, LazyBinaryRows] | None:
    """None unless this is a well-formed binary file. `RowReader` reads or refuses the others."""
    if not (layout.binary and layout.row_count):
        return None
    row_count, size = min(layout.row_count, limit or layout.row_count), layout.size
    if row_count * 4 * size > file.size:
        return None
    words, starts, lengths = WordList(), np.empty((row_count, 1), np.int64), np.empty(row_count)
    end = layout.start

    def generate_chunks() -> Iterator[tuple[memoryview, Starts, NDArray[np.float64]]]:
        nonlocal end
        while (first := len(words)) < row_count and end < file.size:
            data = file.read(end, min(SCAN_BYTES, file.size - end)).data
            chunk_row_count, byte_count, _ = find_binary_rows(
                data, words, starts[first:], size, bool(layout.line_end)
            )
            if not chunk_row_count:
                return
            rows = slice(first, first + chunk_row_count)
            yield data, starts[rows].copy(), lengths[rows]
            starts[rows] += end
            end += byte_count

    # Computing the norms now saves a second pass over the file.
    parallel_for(lambda chunk: measure_binary_rows(*chunk, size), generate_chunks())
    if len(words) < row_count or (row_count != limit and end < file.size):
        return None
    return words, LazyBinaryRows(file, starts, size, lengths)
