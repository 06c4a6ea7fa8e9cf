from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libcpp.vector cimport vector

from w2v.training.kernel cimport AHEAD, FIRST_COLD_ROW, State, Step, prefetch_list, queue_prefetch
from w2v.training.row_cache cimport RowCache, SynchronousCache
from w2v.training.sampling cimport AliasColumn, draw_alias, get_random, scale_to_range


cdef class Loss:
    cdef RowCache cache
    cdef Py_ssize_t first_row
    cdef const int32_t* targets
    cdef Py_ssize_t n_targets

    cdef void prepare(
        self, const int32_t* targets, Py_ssize_t count, Py_ssize_t steps, uint64_t seed
    ) noexcept nogil
    cdef void declare_rows(self, SynchronousCache cache) noexcept nogil
    cdef void resolve_rows(self) noexcept nogil
    cdef void predict(self, State* state, Step* step, Py_ssize_t position) noexcept nogil
    cdef void predict_block(self, State* state, Step* step, Py_ssize_t position) noexcept nogil
    cdef void predict_each(self, State* state, Step* step, Py_ssize_t position) noexcept nogil


cdef class NegativeSampling(Loss):
    cdef const uint32_t[:, ::1] table
    cdef int negative
    cdef float offset
    cdef uint64_t seed
    cdef vector[float*] target_rows, negative_rows
    cdef float** outputs
    cdef vector[uint8_t] labels

    cdef inline int32_t draw_word(self, uint64_t* seed) noexcept nogil:
        return draw_alias(<const AliasColumn*>&self.table[0, 0], self.table.shape[0], seed)

    cdef inline void prefetch_target(self, State* state, Py_ssize_t position) noexcept nogil:
        queue_prefetch(state, self.target_rows[position], self.targets[position] >= FIRST_COLD_ROW)

    cdef inline void add_negatives(
        self, Step* step, float** rows, int count, const float* skipped, float clip
    ) noexcept nogil:
        """Complete a step whose positives are the first `step.n_outputs` of `outputs`."""
        cdef int k, listed = step.n_outputs
        for k in range(count):
            self.outputs[listed] = rows[k]
            listed += rows[k] != skipped
        step.outputs, step.n_outputs = self.outputs, listed
        step.offset, step.clip = self.offset, clip

    cdef inline void train_target(
        self, State* state, Step* step, Py_ssize_t position, float** negatives
    ) noexcept nogil:
        """Take the step of one target against its negatives."""
        self.outputs[0] = self.target_rows[position]
        step.labels, step.n_outputs = self.labels.data(), 1
        self.add_negatives(step, negatives, self.negative, self.outputs[0], clip=INFINITY)
        self.cache.kernel.train_logistic(state, step)


cdef class PooledNegatives(NegativeSampling):
    cdef int pool
    cdef double refresh_rate
    cdef vector[int32_t] draws
    cdef Py_ssize_t n_draws
    cdef vector[float] block_weights

    cdef inline Py_ssize_t get_pool_end(self, Py_ssize_t position) noexcept nogil:
        return <Py_ssize_t>(position * self.refresh_rate) + self.pool

    cdef inline float** select_negatives(
        self, Py_ssize_t position, int count, uint64_t index
    ) noexcept nogil:
        """`count` adjacent rows of the pool, from a random start that depends on `index`."""
        cdef uint32_t shift = scale_to_range(get_random(self.seed, index), self.pool - count + 1)
        return &self.negative_rows[self.get_pool_end(position) - count - shift]

    cdef inline void prefetch_ahead(
        self, State* state, Py_ssize_t first, Py_ssize_t stop
    ) noexcept nogil:
        cdef Py_ssize_t k
        prefetch_list(self.target_rows.data() + stop)
        prefetch_list(self.targets + stop)
        prefetch_list(self.negative_rows.data() + self.get_pool_end(stop))
        prefetch_list(self.draws.data() + self.get_pool_end(stop))
        for k in range(first + AHEAD, stop + AHEAD):
            self.prefetch_target(state, k)
        for k in range(self.get_pool_end(first + AHEAD), self.get_pool_end(stop + AHEAD)):
            queue_prefetch(state, self.negative_rows[k], self.draws[k] >= FIRST_COLD_ROW)
