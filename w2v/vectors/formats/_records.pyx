"""The rows of vector files as bytes: finding them, parsing them and printing them.

Finding rows is fast and sequential. It yields a span for each row: the start and end offsets of
its values, and its line number. Parsing and printing are slow, and run on any thread.
"""

from cython cimport floating
from libc.errno cimport EINTR, errno
from libc.math cimport fabs, isnan
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memchr, memcpy
from libcpp.string_view cimport string_view
from libcpp.vector cimport vector
from posix.unistd cimport pread

import os

import numpy as np

from w2v.vectors._word_list cimport WordList


cdef extern from "<charconv>" namespace "std" nogil:
    cdef enum class errc:
        result_out_of_range
    cdef enum class chars_format:
        scientific, fixed
    cdef struct from_chars_result:
        const char* ptr
        errc ec
    cdef struct to_chars_result:
        char* ptr
    from_chars_result parse_float "std::from_chars"(const char*, const char*, float&)
    from_chars_result parse_double "std::from_chars"(const char*, const char*, double&)
    to_chars_result to_chars(char*, char*, float)
    to_chars_result to_chars(char*, char*, float, chars_format)

ctypedef const unsigned char[::1] Bytes

cdef enum:
    MAX_VALUE_BYTES = 16  # "-1.23456789e-38" and a space
    MAX_NAME_DECIMALS = 2  # "Python 3.15" is a name, and "cat 0.125" a row with a value too many
    READ_BYTES = 128 << 10  # fits in the CPU cache until the rows are copied out
    MAX_GAP_BYTES = 4 << 10  # between rows; reading a smaller gap is faster than a second pread


cdef class TextSyntax:
    """Rows of a word and numbers, as a `Layout` describes them.

    With `verbatim`, the bytes before a row's first space are its word, if only values follow.
    """

    cdef object layout
    cdef Py_ssize_t size
    cdef char delimiter, line_end
    cdef bint has_words, is_table, has_plain_cells, has_escapes, verbatim
    cdef bint[256] blanks

    def __init__(self, layout, bint verbatim=False):
        self.verbatim = verbatim
        self.layout, self.size, self.has_words = layout, layout.size, layout.has_words
        self.delimiter = layout.delimiter[0] if layout.delimiter else 0
        self.line_end = (layout.line_end or b"\n")[0]
        self.is_table = layout.dialect is not None
        has_escapechar = self.is_table and layout.dialect.escapechar is not None
        self.has_escapes = has_escapechar or layout.word_type == "escaped"
        is_plain = not layout.word_column and layout.word_type != "float"
        self.has_plain_cells = self.delimiter and is_plain
        for byte in b" \t\r" + layout.delimiter + b'"' * self.is_table:
            self.blanks[byte] = True

    def find_rows(self, Bytes data, WordList words, int64_t[:, ::1] spans, int64_t line):
        """Index the complete rows of `data`. Returns the row count, byte count and next `line`."""
        cdef const char* first = <const char*>&data[0]
        cdef const char* cursor = first
        cdef const char* end = first - 1
        cdef const char* values
        cdef Py_ssize_t rows = 0, word_count, line_count = 0
        while rows < spans.shape[0]:
            end = <const char*>memchr(end + 1, self.line_end, first + data.shape[0] - end - 1)
            if end == NULL:
                break
            line_count += 1
            if self.skip_blanks(cursor, end) < end or memchr(cursor, c'"', end - cursor):
                word_count, values = words.starts.size(), cursor
                if not self.has_words:
                    words.append(cursor, 0)
                elif not self.is_table:
                    values = self.read_word(cursor, end, words)
                elif (values := self.read_cell(cursor, end, words)) == NULL:
                    continue
                spans[rows, 0], spans[rows, 1], spans[rows, 2] = values - first, end - first, line
                rows += words.starts.size() - word_count
            cursor, line, line_count = end + 1, line + line_count, 0
        return rows, cursor - first, line

    def parse_rows(self, Bytes data, const int64_t[:, ::1] spans, floating[:, ::1] vectors):
        """Fill `vectors`. Returns the first span that is not one row of numbers, or None."""
        cdef const char* first = <const char*>&data[0]
        cdef Py_ssize_t row = 0
        with nogil:
            while row < spans.shape[0] and parse_row(
                self, first + spans[row, 0], first + spans[row, 1], &vectors[row, 0],
                vectors.shape[1],
            ):
                row += 1
        return row if row < spans.shape[0] else None

    cdef const char* read_word(
        self, const char* cursor, const char* end, WordList words
    ) except NULL:
        cdef const char* space = <const char*>memchr(cursor, c' ', end - cursor)
        if self.verbatim and space and count_fields(space, end) == self.size:
            words.append(cursor, space - cursor)
            return space
        cdef const char* word = self.skip_blanks(cursor, end)
        cursor = self.skip_field(word, end)
        cdef Py_ssize_t surplus = count_fields(cursor, end) - self.size
        if surplus > 0:
            cursor = self.find_name_end(cursor, end, surplus)
        words.append(word, cursor - word)
        return cursor

    cdef const char* find_name_end(
        self, const char* first, const char* end, Py_ssize_t parts
    ) noexcept:
        """The end of a name with `parts` more fields, or `first` if those may be values.

        Unless a tab follows the name, a number in it must have fewer decimals than most values.
        """
        cdef const char* cursor = first
        cdef const char* field
        cdef Py_ssize_t max_decimals = -1, longer_count = 0
        for _ in range(parts):
            field = self.skip_blanks(cursor, end)
            if memchr(cursor, c'\t', field - cursor):
                return first
            cursor = self.skip_field(field, end)
            max_decimals = max(max_decimals, count_decimals(field, cursor))
        cdef const char* last = cursor
        if max_decimals < 0 or memchr(cursor, c'\t', self.skip_blanks(cursor, end) - cursor):
            return last
        for _ in range(self.size):
            field = self.skip_blanks(cursor, end)
            cursor = self.skip_field(field, end)
            longer_count += count_decimals(field, cursor) > max_decimals
        return last if max_decimals <= MAX_NAME_DECIMALS and 2 * longer_count > self.size else first

    cdef const char* read_cell(
        self, const char* cursor, const char* end, WordList words
    ) except? NULL:
        """Append a table row's word, unless the row is empty, and return the start of its values.

        Returns NULL if a quoted cell continues on the next line.
        """
        cdef const char* word = cursor
        cdef const char* stop = <const char*>memchr(cursor, self.delimiter, end - cursor)
        cdef bint is_plain = self.has_plain_cells and stop and self.skip_blanks(stop, end) < end
        if is_plain and self.has_escapes:
            is_plain = not memchr(word, c'\\', stop - word)
        elif is_plain:
            while word[0] == c' ':
                word += 1
            while stop > word and (stop - 1)[0] == c' ':
                stop -= 1
        if is_plain and word[0] != c'"':
            words.append(word, stop - word)
            return stop
        if (parsed := self.layout.parse_word(cursor[:end - cursor])) is None:
            return NULL
        cell, offset = parsed
        if cell is not None:
            words.append(<bytes>cell, len(cell))
        return cursor + <Py_ssize_t>offset

    cdef inline bint is_blank(self, char byte) noexcept nogil:
        return self.blanks[<unsigned char>byte]

    cdef inline const char* skip_blanks(self, const char* cursor, const char* end) noexcept nogil:
        while cursor < end and self.is_blank(cursor[0]):
            cursor += 1
        return cursor

    cdef inline const char* skip_field(self, const char* cursor, const char* end) noexcept nogil:
        while cursor < end and not self.is_blank(cursor[0]):
            cursor += 1
        return cursor


cdef inline bint parse_row(
    TextSyntax syntax, const char* cursor, const char* end, floating* row, Py_ssize_t size
) noexcept nogil:
    cdef from_chars_result parsed
    cdef double wide = 0
    cdef Py_ssize_t column
    for column in range(size):
        cursor = syntax.skip_blanks(cursor, end)
        cursor += cursor[0] == c'+' and cursor[1] != c'-'
        if floating is double:
            parsed = parse_double(cursor, end, row[column])
        else:
            parsed = parse_float(cursor, end, row[column])
            if parsed.ec == errc.result_out_of_range:
                # As a double, 1e-50 rounds to zero and 1e50 to infinity.
                parsed = parse_double(cursor, end, wide)
                row[column] = <float>wide
        if <int>parsed.ec != 0 or (parsed.ptr < end and not syntax.is_blank(parsed.ptr[0])):
            return False
        cursor = parsed.ptr
    return syntax.skip_blanks(cursor, end) == end


def find_binary_rows(
    Bytes data,
    WordList words,
    int64_t[:, ::1] spans,
    Py_ssize_t size,
    bint newlines,
    bint verbatim=False,
):
    """Index the complete rows. Returns the row and byte counts, and if the next is malformed.

    With `verbatim`, newlines before a word are skipped, and others are part of it.
    """
    cdef const char* first = <const char*>&data[0]
    cdef const char* end = first + data.shape[0]
    cdef const char* cursor = first
    cdef const char* space
    cdef Py_ssize_t rows = 0, width = size * sizeof(float)
    while rows < spans.shape[0]:
        space = <const char*>memchr(cursor, c' ', end - cursor)
        if space == NULL or end - space - 1 < width + newlines:
            break
        if verbatim:
            while cursor[0] == c'\n':
                cursor += 1
        elif memchr(cursor, c'\n', space - cursor) or (newlines and space[1 + width] != c'\n'):
            return rows, cursor - first, True
        words.append(cursor, space - cursor)
        spans[rows, 0] = space + 1 - first
        rows += 1
        cursor = space + 1 + width + newlines
    return rows, cursor - first, False


def find_dictionary_entries(Bytes data, WordList words, size_t limit, int64_t[::1] counts):
    """Read fastText's complete entries, and up to `limit` words. Returns entry and byte counts.

    An entry is a word, a NUL, an 8-byte count and a byte that tells words from labels.
    """
    cdef const char* first = <const char*>&data[0]
    cdef const char* end = first + data.shape[0]
    cdef const char* cursor = first
    cdef const char* nul
    cdef Py_ssize_t entries = 0
    while entries < counts.shape[0]:
        nul = <const char*>memchr(cursor, 0, end - cursor)
        if nul == NULL or end - nul < 10:
            break
        if words.starts.size() <= limit:
            words.append(cursor, nul - cursor)
        memcpy(&counts[entries], nul + 1, 8)
        entries += 1
        cursor = nul + 10
    return entries, cursor - first


def copy_binary_rows(Bytes data, const int64_t[:, ::1] spans, float[:, ::1] vectors):
    cdef Py_ssize_t row
    with nogil:
        for row in range(spans.shape[0]):
            memcpy(&vectors[row, 0], &data[spans[row, 0]], vectors.shape[1] * sizeof(float))


def read_binary_rows(int descriptor, const int64_t[::1] starts, float[:, ::1] vectors):
    """Fill `vectors` from the byte offsets `starts`. Returns False if the file is too short."""
    cdef Py_ssize_t width = vectors.shape[1] * sizeof(float), first = 0, stop, row, count
    cdef vector[char] buffer
    with nogil:
        while first < starts.shape[0]:
            stop = first + 1
            while (
                stop < starts.shape[0]
                and 0 <= starts[stop] - starts[stop - 1] <= width + MAX_GAP_BYTES
                and starts[stop] - starts[first] < READ_BYTES
            ):
                stop += 1
            count = starts[stop - 1] - starts[first] + width
            if buffer.size() < <size_t>count:
                buffer.resize(count)
            if not read_fully(descriptor, buffer.data(), count, starts[first]):
                break
            for row in range(first, stop):
                memcpy(&vectors[row, 0], &buffer[starts[row] - starts[first]], width)
            first = stop
    return first == starts.shape[0]


cdef int read_fully(int descriptor, char* target, Py_ssize_t count, int64_t start) except -1 nogil:
    cdef Py_ssize_t offset = 0, read_count
    cdef int error_number
    while offset < count:
        read_count = pread(descriptor, target + offset, count - offset, start + offset)
        if read_count == 0:
            return False
        if read_count > 0:
            offset += read_count
        elif errno != EINTR:
            error_number = errno
            with gil:
                raise OSError(error_number, os.strerror(error_number))
    return True


def format_rows(
    WordList words,
    Py_ssize_t first,
    const float[:, :] vectors,
    bint binary,
    bint trailing_space,
    bint verbatim=False,
):
    """The bytes of `vectors`, whose words start at row `first`.

    With `verbatim`, values are spelled as by NumPy's `str`, and a binary row has no newline.
    """
    cdef Py_ssize_t rows = vectors.shape[0], size = vectors.shape[1], row, column
    cdef size_t word_bytes = words.starts[first + rows] - words.starts[first]
    result = np.empty(word_bytes + rows * (2 + size * (4 if binary else MAX_VALUE_BYTES)), np.uint8)
    cdef unsigned char[::1] buffer = result
    cdef char* cursor = <char*>&buffer[0]
    cdef string_view word
    cdef char separator
    with nogil:
        for row in range(rows):
            word = words.get_bytes(first + row)
            memcpy(cursor, word.data(), word.size())
            # After a name with spaces, a tab says where the values start.
            separator = c'\t' if memchr(cursor, c' ', word.size()) else c' '
            cursor = write_byte(cursor + word.size(), separator)
            if binary:
                memcpy(cursor, &vectors[row, 0], size * sizeof(float))
                cursor += size * sizeof(float)
            else:
                for column in range(size):
                    cursor = write_byte(write_value(cursor, vectors[row, column], verbatim), c' ')
                cursor -= not trailing_space
            if not (binary and verbatim):
                cursor = write_byte(cursor, c'\n')
    return result.data[:cursor - <char*>&buffer[0]]


cdef inline char* write_value(char* start, float value, bint verbatim) noexcept nogil:
    cdef char* end = start + MAX_VALUE_BYTES
    if not verbatim:
        return to_chars(start, end, value).ptr
    if value == 0 or 1e-4 <= fabs(value) < 1e6:
        end = to_chars(start, end, value, chars_format.fixed).ptr
        return write_byte(write_byte(end, c'.'), c'0') if value == <int>value else end
    if isnan(value):
        value = <float>fabs(value)
    return to_chars(start, end, value, chars_format.scientific).ptr


cdef Py_ssize_t count_fields(const char* cursor, const char* end) noexcept:
    """Count the fields that start after `cursor`. Byte-wide sums let the compiler vectorise."""
    cdef Py_ssize_t fields = 0, length, i
    cdef uint8_t block_count
    while (length := min(end - cursor - 1, 256)) > 0:
        block_count = 0
        for i in range(length):
            block_count += is_space(cursor[i]) & (is_space(cursor[i + 1]) ^ 1)
        fields += block_count
        cursor += length
    return fields


cdef inline uint8_t is_space(char byte) noexcept:
    return (byte == c' ') | (byte == c'\t') | (byte == c'\r')


cdef Py_ssize_t count_decimals(const char* field, const char* end) noexcept:
    """The length after the point or from the exponent on, or -1 if the field is not a number."""
    cdef double value = 0
    if parse_double(field + (field[0] == c'+'), end, value).ptr != end:
        return -1
    while field < end and field[0] != c'.' and field[0] | 32 != c'e':
        field += 1
    return end - field - (field < end and field[0] == c'.')


cdef inline char* write_byte(char* cursor, char byte) noexcept nogil:
    cursor[0] = byte
    return cursor + 1
