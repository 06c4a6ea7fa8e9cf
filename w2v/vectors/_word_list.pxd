from libc.stdint cimport int32_t, uint32_t
from libcpp.string cimport string
from libcpp.string_view cimport string_view
from libcpp.vector cimport vector


cdef class WordList:
    cdef string pool  # the UTF-8 bytes of all words
    cdef vector[size_t] starts  # offsets into `pool`; one more than there are words
    cdef vector[int32_t] slots  # an open-addressed hash table of rows; -1 is free
    cdef vector[uint32_t] letter_masks  # the letters that each word uses; filled on first use
    cdef public bint integers  # whether the words that spell integers stand for those integers

    cdef int append(self, const char* word, size_t length) except -1
    cdef Py_ssize_t find(self, word) except -2
    cdef vector[size_t] scan_pool(self, bytes part, bint whole_segments) except *
    cdef str get_word(self, size_t row)
    cdef get_token(self, size_t row)
    cdef string_view get_bytes(self, size_t row) noexcept nogil
    cdef size_t find_slot(self, string_view word) noexcept nogil


cdef spell_token(token)
