"""The fast path of the edge list parser. `EdgeParser.parse_rows` handles every other block."""

from libc.float cimport DBL_MAX
from libc.string cimport memchr, memcmp, memcpy

import numpy as np

from w2v.corpus.tokens import ESCAPES


cdef extern from "<charconv>" namespace "std" nogil:
    cdef struct from_chars_result:
        const char* ptr
        int ec
    from_chars_result from_chars(const char* first, const char* last, double& value)


cdef enum:
    MAX_CELLS = 256
    ESCAPE_BYTES = 4

cdef bytes SPACE_ESCAPE = ESCAPES[" "].encode()


cdef struct Cell:
    const char* start
    const char* end


cdef inline bint is_blank(char byte, char delimiter) noexcept nogil:
    return byte == c' ' or byte == c'\t' and delimiter != c'\t'


cdef int split_cells(
    const char* cursor, const char* end, char delimiter, bint is_quoted, Cell* cells
) noexcept nogil:
    """Split a line into trimmed cells. Returns their count, or -1 if the quoting is not simple."""
    cdef int count = 0
    cdef Cell cell
    while cursor < end:
        if is_blank(cursor[0], delimiter):
            cursor += 1
            continue
        if is_quoted and cursor[0] == c'"':
            cell.start = cursor + 1
            cell.end = <const char*>memchr(cell.start, c'"', end - cell.start)
            if cell.end == NULL or (cell.end - 1)[0] == c'\\' or is_blank(cell.start[0], 0):
                return -1
            cursor = cell.end + 1
            if cursor < end and cursor[0] != delimiter:
                return -1
        else:
            cell.start = cursor
            while cursor < end and cursor[0] != delimiter:
                if cursor[0] == c'\t' and delimiter == c' ':
                    break
                cursor += 1
            cell.end = cursor
        while cell.end > cell.start and is_blank((cell.end - 1)[0], 0):
            cell.end -= 1
        if count == MAX_CELLS:
            return -1
        cells[count] = cell
        count += 1
        cursor += 1
    return count


cdef inline char* write_name(Cell cell, char* output, const char* escape) noexcept nogil:
    """Append a name and a space. Returns NULL if it is empty, or may hold a comment or a tab."""
    if cell.start == cell.end:
        return NULL
    while cell.start < cell.end:
        if cell.start[0] == c'\t' or cell.start[0] == c' ' and cell.start[1] == c'#':
            return NULL
        if cell.start[0] == c' ':
            memcpy(output, escape, ESCAPE_BYTES)
            output += ESCAPE_BYTES
        else:
            output[0] = cell.start[0]
            output += 1
        cell.start += 1
    output[0] = c' '
    return output + 1


def split_edges(
    bytes block,
    char delimiter,
    bint is_quoted,
    columns,
    int column_count,
    bytes header_line,
    bint allows_marks,
):
    """The string pool of the nodes of `block`, and the weights. None if any line is irregular.

    `block` ends with a line feed. With `allows_marks`, a line such as `#tag node` is an edge.
    """
    cdef int source = columns[0], target = columns[1]
    cdef int weight = columns[2] if len(columns) > 2 else -1
    cdef int min_count = max(columns) + 1, cell_count
    cdef char[::1] names = np.empty(ESCAPE_BYTES * len(block), np.int8)
    cdef double[::1] weights = np.empty(len(block) // 4 + 1)
    cdef const char* line = block
    cdef const char* limit = line + len(block)
    cdef const char* header = header_line
    cdef const char* escape = SPACE_ESCAPE
    cdef const char* end
    cdef char* output = &names[0]
    cdef Py_ssize_t edge_count = 0, header_length = len(header_line)
    cdef Cell[MAX_CELLS] cells
    cdef from_chars_result parsed
    cdef double value = 1
    with nogil:
        while line < limit:
            end = <const char*>memchr(line, c'\n', limit - line)
            if end == line:
                line += 1
                continue
            cell_count = split_cells(line, end, delimiter, is_quoted, cells)
            if not min_count <= cell_count <= column_count:
                break
            if end - line == header_length and memcmp(line, header, header_length) == 0:
                break
            if cells[0].start[0] in b"#%":
                if not allows_marks or cells[0].start[1] in b"#% \t":
                    break
            if weight >= 0:
                parsed = from_chars(cells[weight].start, cells[weight].end, value)
                if <int>parsed.ec or parsed.ptr != cells[weight].end or not 0 <= value <= DBL_MAX:
                    break
            output = write_name(cells[source], output, escape)
            if output != NULL:
                output = write_name(cells[target], output, escape)
            if output == NULL:
                break
            weights[edge_count] = value
            edge_count += 1
            line = end + 1
    if line < limit:
        return None
    return (&names[0])[: output - &names[0]], np.array(weights[:edge_count])
