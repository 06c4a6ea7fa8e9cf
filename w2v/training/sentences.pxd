cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from w2v.training.worker cimport Chunk, Segment


cdef struct Sentence:
    int32_t start, stop  # within the words
    bint has_next  # the next in the list is the next in its document
    uint64_t seed  # has one random number for each word
    int64_t corpus_index  # of its last id, which identifies its line


@cython.final
cdef class ChunkSentences:
    cdef const int32_t[::1] id_map
    cdef const uint32_t[::1] keep_thresholds
    cdef vector[int32_t] words
    cdef vector[Sentence] sentences
    cdef Py_ssize_t n_words, n_sentences, min_length
    cdef uint64_t seed  # of the next sentence

    cdef uint64_t read(self, const Chunk* chunk) noexcept nogil
    cdef void read_segment(self, const uint32_t* ids, Segment segment, uint64_t seed) noexcept nogil
    cdef void end_sentence(
        self, Py_ssize_t stop, bint has_next, int64_t corpus_index
    ) noexcept nogil
