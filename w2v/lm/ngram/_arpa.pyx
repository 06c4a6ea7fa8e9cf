"""Parses and prints the rows of an ARPA file: a log probability, words and a back-off weight."""

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t
from libc.string cimport memchr
from libcpp.string cimport string
from libcpp.string_view cimport string_view
from libcpp.vector cimport vector

import numpy as np

from w2v.vectors._word_list cimport WordList

from w2v.lm.ngram import trie


cdef extern from "<charconv>" namespace "std" nogil:
    cdef struct from_chars_result:
        const char* ptr
        int ec
    cdef struct to_chars_result:
        char* ptr
    from_chars_result from_chars(const char*, const char*, double&)
    to_chars_result to_chars(char*, char*, float)

cdef enum Fault:
    NO_FAULT, MALFORMED, UNLISTED_WORD, ABOVE_ONE

cdef double LOG_ZERO = trie.LOG_ZERO
cdef double ROUNDING = 1e-4  # some tools write a log probability of 0 as slightly above 0


class RowError(Exception):
    """Its arguments are the line within the text, from 0, and the cause."""


cdef struct Fields:
    const char* cursor
    const char* end


cdef inline bint is_blank(char letter) noexcept nogil:
    return letter == c' ' or letter == c'\t' or letter == c'\r'


cdef inline string_view next_field(Fields* fields) noexcept nogil:
    """Empty cursor the end of the line."""
    while fields.cursor < fields.end and is_blank(fields.cursor[0]):
        fields.cursor += 1
    cdef const char* start = fields.cursor
    while fields.cursor < fields.end and not is_blank(fields.cursor[0]):
        fields.cursor += 1
    return string_view(start, fields.cursor - start)


cdef inline bint parse_logarithm(string_view field, float* result) noexcept nogil:
    cdef const char* end = field.data() + field.size()
    cdef double value = 0
    cdef from_chars_result parsed = from_chars(field.data() + (field[0] == c'+'), end, value)
    result[0] = LOG_ZERO if value == -INFINITY else value
    return <int>parsed.ec == 0 and parsed.ptr == end and isfinite(result[0])


cdef struct Recent:
    string_view word
    int32_t id


cdef inline Fault parse_words(
    Fields* line, WordList words, vector[Recent]& previous, int32_t* ids
) noexcept nogil:
    """Rows are usually sorted, so most words equal those of the previous row and skip the hash."""
    cdef string_view word
    cdef size_t i
    for i in range(previous.size()):
        word = next_field(line)
        if word.empty():
            return MALFORMED
        if word.size() != previous[i].word.size() or word.compare(previous[i].word) != 0:
            previous[i].word, previous[i].id = word, words.slots[words.find_slot(word)]
        ids[i] = previous[i].id
        if ids[i] < 0:
            return UNLISTED_WORD
    return NO_FAULT


def count_lines(bytes text):
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def parse_rows(bytes text, int order, WordList words):
    """The ids, log probabilities and log back-off weights in whole lines. `words` is indexed."""
    max_row_count = count_lines(text)
    arrays = np.empty((max_row_count, order), np.int32), *np.zeros((2, max_row_count), np.float32)
    cdef int32_t[:, ::1] ids = arrays[0]
    cdef float[::1] probabilities = arrays[1], backoffs = arrays[2]
    cdef const char* cursor = text
    cdef const char* end = cursor + len(text)
    cdef Py_ssize_t line = 0, rows = 0
    cdef Fault fault = NO_FAULT
    cdef Fields fields
    cdef string_view probability, backoff
    cdef vector[Recent] previous = vector[Recent](order)
    with nogil:
        for line in range(ids.shape[0]):
            fields = Fields(cursor, <const char*>memchr(cursor, c'\n', end - cursor))
            cursor = fields.end + 1
            probability = next_field(&fields)
            if probability.empty():
                continue
            fault = parse_words(&fields, words, previous, &ids[rows, 0])
            backoff = next_field(&fields)
            if not parse_logarithm(probability, &probabilities[rows]):
                fault = MALFORMED
            elif probabilities[rows] > ROUNDING:
                fault = ABOVE_ONE
            elif not (fault or backoff.empty() or parse_logarithm(backoff, &backoffs[rows])):
                fault = MALFORMED
            elif not (fault or next_field(&fields).empty()):
                fault = MALFORMED
            if fault:
                break
            rows += 1
    if fault == MALFORMED:
        raise RowError(line, f"is not a log probability, a {order}-gram and perhaps a back-off")
    if fault == UNLISTED_WORD:
        raise RowError(line, "has a word that is not among the 1-grams")
    if fault == ABOVE_ONE:
        raise RowError(line, "has a log probability above 0")
    return tuple([array[:rows] for array in arrays])


cdef inline void append_number(string& text, float value) noexcept nogil:
    cdef char[32] digits
    text.append(digits, to_chars(digits, digits + 32, value).ptr - digits)


def format_rows(
    WordList words,
    const int32_t[:, ::1] ids,
    const float[::1] probabilities,
    const float[::1] backoffs,
):
    """Lines that read back to the same values."""
    cdef string text
    cdef string_view word
    cdef Py_ssize_t row, i
    text.reserve(ids.shape[0] * (32 + 12 * ids.shape[1]))
    with nogil:
        for row in range(ids.shape[0]):
            append_number(text, probabilities[row])
            for i in range(ids.shape[1]):
                word = words.get_bytes(ids[row, i])
                text.push_back(c' ' if i else c'\t')
                text.append(word.data(), word.size())
            # The format requires a weight, even of 0, for each n-gram that others continue.
            if backoffs.shape[0]:
                text.push_back(c'\t')
                append_number(text, backoffs[row])
            text.push_back(c'\n')
    return <bytes>text
