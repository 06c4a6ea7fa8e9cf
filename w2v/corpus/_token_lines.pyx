"""Formats lists of tokens as lines of text, and counts lines, about as fast as a file is read."""

from cpython.list cimport PyList_GET_ITEM
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport uint8_t
from libc.string cimport memchr, memcpy
from libcpp.vector cimport vector

import numpy as np

from w2v.corpus.tokens import parse_token, escape_token, to_bytes


cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    void prefetch "__builtin_prefetch"(const void* address)

cdef extern from "<charconv>":
    cdef struct ToCharsResult "std::to_chars_result":
        char* ptr
    ToCharsResult to_chars "std::to_chars"(char* first, char* last, long long value)

cdef enum:
    MAX_INTEGER_LENGTH = 20  # characters of 64 bits
    PREFETCH_DISTANCE = 8  # tokens between the prefetch of an object and its use

cdef object NumPyInteger = np.integer, Array = np.ndarray


cdef class TokenLines:
    """Text with a line for each list that was added. `len` is its size in bytes."""

    cdef vector[char] text
    cdef size_t size
    cdef readonly bint integers  # whether any token so far was an integer
    cdef readonly object numeral  # the first token that was an integer's spelling, such as "17"

    def __len__(self):
        return self.size

    def add(self, sentence):
        """Raises a TypeError or UnicodeError, and adds nothing, unless these are tokens."""
        cdef list tokens = convert_to_list(sentence)
        cdef size_t start = self.size
        try:
            self.write(tokens)
            if count_separators(&self.text[start], self.size - start) != max(len(tokens), 1):
                self.size = start
                self.write([escape_token(item) if isinstance(item, str) else item for item in tokens])
        except BaseException:
            self.size = start
            raise

    def take(self):
        """The lines since the last call."""
        size, self.size = self.size, 0
        return self.text.data()[:size] if size else b""

    cdef write(self, list tokens):
        cdef Py_ssize_t i = 0
        while i < len(tokens):
            prefetch(PyList_GET_ITEM(tokens, min(i + PREFETCH_DISTANCE, len(tokens) - 1)))
            token = tokens[i]
            if isinstance(token, str):
                self.write_word(token)
            elif type(token) is int:
                self.write_integer(token)
            elif isinstance(token, (NumPyInteger, int)) and not isinstance(token, bool):
                self.write_integer(int(token))
            else:
                raise TypeError(f"a token must be a string or an integer, not {token!r:.60}")
            i += 1
        self.size -= i > 0
        self.append(b"", 0)
        self.text[self.size - 1] = c'\n'

    cdef inline int write_word(self, word) except -1:
        cdef const char* characters
        cdef bytes encoded
        if not PyUnicode_IS_ASCII(word):
            encoded = (<str> word).encode("utf-8", "surrogateescape")
            return self.append(encoded, len(encoded))
        characters = <const char*> PyUnicode_DATA(word)
        if self.numeral is None and (c'0' <= characters[0] <= c'9' or characters[0] == c'-'):
            self.numeral = None if isinstance(parse_token(word), str) else word
        return self.append(characters, PyUnicode_GET_LENGTH(word))

    cdef inline int write_integer(self, integer) except -1:
        cdef int overflow
        cdef long long value = PyLong_AsLongLongAndOverflow(integer, &overflow)
        cdef char* cursor
        self.integers = True
        if overflow:
            digits = to_bytes(str(integer))
            return self.append(digits, len(digits))
        cursor = self.reserve(MAX_INTEGER_LENGTH)
        return self.end_token(to_chars(cursor, cursor + MAX_INTEGER_LENGTH, value).ptr - cursor)

    cdef inline int append(self, const char* token, size_t length) except -1:
        memcpy(self.reserve(length), token, length)
        return self.end_token(length)

    cdef inline char* reserve(self, size_t length) except NULL:
        if self.size + length >= self.text.size():
            self.text.resize(2 * (self.size + length + 1))
        return &self.text[self.size]

    cdef inline int end_token(self, size_t length) noexcept:
        self.text[self.size + length] = c' '
        self.size += length + 1
        return 0


def count_lines(bytes text not None):
    """The LFs in `text`. `bytes.count` would take longer than parsing it as JSON."""
    cdef const char* cursor = text
    cdef const char* end = cursor + len(text)
    cdef Py_ssize_t lines = 0
    while True:
        cursor = <const char*> memchr(cursor, c'\n', end - cursor)
        if cursor == NULL:
            return lines
        cursor, lines = cursor + 1, lines + 1


cdef list convert_to_list(sentence):
    if type(sentence) is list:
        return sentence
    if isinstance(sentence, Array) and sentence.ndim:
        return sentence.tolist()
    return list(sentence)


cdef Py_ssize_t count_separators(const char* text, size_t size) noexcept:
    cdef Py_ssize_t total = 0
    cdef size_t start = 0, i
    cdef uint8_t count  # one byte, so that the compiler counts 16 or more at once
    while start < size:
        count = 0
        for i in range(start, min(start + 128, size)):
            count += (
                <uint8_t> (text[i] == c' ') | <uint8_t> (text[i] == c'\t')
                | <uint8_t> (text[i] == c'\r') | <uint8_t> (text[i] == c'\n')
            )
        total, start = total + count, start + 128
    return total
