cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from w2v.training.kernel cimport FIRST_COLD_ROW, State, Weighted, prefetch, queue_prefetch
from w2v.training.row_cache cimport RowCache, SynchronousCache
from w2v.training.sentences cimport ChunkSentences
from w2v.training.worker cimport Chunk


cdef class WordRows:
    cdef RowCache cache
    cdef const uint8_t[::1] frozen
    cdef bint any_frozen
    cdef float* discarded
    cdef const int32_t* words
    cdef Py_ssize_t n_words
    # For each position between `enter` and `leave`: its vector, and where its steps are added.
    cdef vector[float*] rows, grad_targets

    cdef void prepare(
        self, const Chunk* chunk, const int32_t* words, Py_ssize_t n_words
    ) noexcept nogil
    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil
    cdef void resolve_rows(self) noexcept nogil
    cdef void enter(self, State* state, Py_ssize_t position) noexcept nogil
    cdef void leave(self, State* state, Py_ssize_t position) noexcept nogil
    cdef void finish(self, State* state) noexcept nogil
    cdef float* get_decay_target(self, Py_ssize_t position) noexcept nogil

    cdef inline void prefetch_input(self, State* state, Py_ssize_t position) noexcept nogil:
        # Not the row itself: a write prefetch of a frozen row would invalidate other cores' copies.
        queue_prefetch(state, self.grad_targets[position], self.words[position] >= FIRST_COLD_ROW)

    cdef inline void set_grad_target(self, Py_ssize_t position) noexcept nogil:
        cdef bint is_frozen = self.any_frozen and self.frozen[self.words[position]]
        self.grad_targets[position] = self.discarded if is_frozen else self.rows[position]


@cython.final
cdef class PositionWeights:
    cdef RowCache cache
    cdef Py_ssize_t first_row, window
    cdef float rate
    cdef vector[float*] rows

    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil
    cdef void resolve_rows(self) noexcept nogil

    cdef inline void sweep(self, State* state, Weighted* run, bint is_backward) noexcept nogil:
        """Gather the means of `run`, or scatter their errors."""
        run.weights = &self.rows[self.window]
        if is_backward:
            self.cache.kernel.scatter_weighted(state, run)
        else:
            self.cache.kernel.gather_weighted(state, run)


cdef inline void add_scaled(
    float* target, const float* source, float scale, Py_ssize_t size
) noexcept nogil:
    """For rows without padding or alignment, which the kernel cannot take."""
    cdef Py_ssize_t k
    for k in range(size):
        target[k] += scale * source[k]


cdef struct TagList:
    const int32_t* tags
    Py_ssize_t count


@cython.final
cdef class TagRows:
    cdef const int64_t[::1] line_ends, tag_starts
    cdef const int32_t[::1] tags
    cdef float[:, ::1] vectors
    cdef const float[::1] rate_scales
    cdef Py_ssize_t size
    cdef vector[TagList] lists  # by position

    cdef void prepare(self, ChunkSentences text) noexcept nogil

    cdef inline Py_ssize_t count_tags(self, Py_ssize_t position) noexcept nogil:
        return self.lists[position].count

    cdef inline void prefetch_row(self, State* state, Py_ssize_t position) noexcept nogil:
        if self.lists[position].count:
            prefetch(&self.rate_scales[self.lists[position].tags[0]])
            queue_prefetch(state, self.get_row(position, 0), True)

    cdef inline float* get_row(self, Py_ssize_t position, Py_ssize_t k) noexcept nogil:
        return &self.vectors[self.lists[position].tags[k], 0]

    cdef inline void update_row(
        self, Py_ssize_t position, Py_ssize_t k, const float* step
    ) noexcept nogil:
        cdef int32_t tag = self.lists[position].tags[k]
        add_scaled(&self.vectors[tag, 0], step, self.rate_scales[tag], self.size)
