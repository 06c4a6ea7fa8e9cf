from libc.stdint cimport int64_t, uint32_t, uint64_t

from w2v.training.kernel cimport State
from w2v.training.row_cache cimport RowCache, SynchronousCache


cdef struct Segment:
    int64_t start, stop  # within the shuffle buffer
    int64_t corpus_start  # within the whole corpus


cdef struct Chunk:
    const uint32_t* ids
    const Segment* segments
    Py_ssize_t n_segments
    Py_ssize_t index  # from a random start; those of a round are consecutive
    uint64_t seed  # of the epoch
    float first_rate, last_rate


cdef class Worker:
    cdef RowCache cache
    cdef public double loss
    cdef public int64_t prediction_count, word_count

    cdef void prepare(self, const Chunk* chunk) noexcept nogil
    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil
    cdef void train(self, const Chunk* chunk) noexcept nogil
    cdef void collect_loss(self, State* state) noexcept nogil
