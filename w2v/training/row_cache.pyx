"""A worker's view of the weights: most rows are used in place, and some through private copies."""

import numpy as np

cimport cython
from libc.math cimport sqrtf
from libc.string cimport memcpy

from w2v.training.kernel cimport ADAGRAD_FLOOR, get_kernel

from w2v.training.weights import allocate_rows, pad_to_cache_lines

cdef enum:
    # With more workers, checking each peer's declarations costs more than copying the row.
    MAX_PEERS_TO_CHECK = 32
    MERGES_AHEAD = 4

# A row's first copy is not scaled by a weight this near 1, which saves reading it.
cdef float MIN_NEGLIGIBLE_WEIGHT = 0.8


cdef class RowCache:
    def __init__(self, matrix, Py_ssize_t capacity, damping):
        self.kernel, self.damping = get_kernel(), damping
        self.buffers, self.saturation = [], None
        self.stride = self.size = matrix.shape[1]
        self.shared = <float*>self.retain_array(matrix)
        self.copies = <float*>self.retain_array(allocate_rows(capacity, self.stride))

    def use_adagrad(self, int size):
        """Store each row's accumulator in the cache line after its `size` values."""
        self.kernel, self.size, self.accumulator_column = self.kernel.adagrad, size, pad_to_cache_lines(size)
        assert self.accumulator_column < self.stride

    def weight_merges(self, saturation, float worker_count, float initial_rate):
        """Move from the sum of the workers' changes towards their mean, by each row's `saturation`."""
        self.saturation, self.worker_count, self.initial_rate = saturation, worker_count, initial_rate

    cdef void* allocate(self, Py_ssize_t size) except NULL:
        """Allocate `size` zeroed bytes on separate pages, to avoid false sharing."""
        return self.retain_array(allocate_rows(1, size // sizeof(float) + 1))

    cdef void* retain_array(self, object array) except NULL:
        """Keep a reference to the contiguous `array`, and return its address."""
        assert array.flags.c_contiguous
        self.buffers.append(array)
        return <void*><size_t>array.ctypes.data

    cdef float* get_latest(self, Py_ssize_t row) noexcept nogil:
        """The version of `row` that the other workers will read next."""
        return self.get_row(row)

    cdef void merge(
        self, State* state, float* target, float* source, float* base, Py_ssize_t row
    ) noexcept nogil:
        """Merge `source`, which is overwritten, into `target`. Both derive from `base`.

        Under Adagrad, each version's steps were scaled by an accumulator without the other's
        gradients, so both changes are first rescaled to the joint accumulator. The accumulators are
        summed, and excluded from the kernel's projection.
        """
        cdef Py_ssize_t column = self.accumulator_column
        cdef float joint = target[column] + (source[column] - base[column])
        if column:
            scale_change(target, base, self.size, target[column], joint)
            scale_change(source, base, self.size, source[column], joint)
            target[column] = source[column] = base[column]
        self.kernel.merge(state, target, source, base, self.damping[row], self.get_merge_weight(row))
        if column:
            target[column] = joint


cdef inline void scale_change(
    float* row, const float* base, Py_ssize_t size, float accumulator, float joint
) noexcept nogil:
    blend(row, base, size, sqrtf((ADAGRAD_FLOOR + accumulator) / (ADAGRAD_FLOOR + joint)))


cdef inline void blend(float* row, const float* base, Py_ssize_t size, float scale) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(size):
        row[k] = base[k] + scale * (row[k] - base[k])


@cython.final
cdef class HogwildCache(RowCache):
    """Keeps private copies of the most contended rows, and merges them periodically."""

    def __init__(self, matrix, hot_rows):
        super().__init__(matrix, len(hot_rows.rows), hot_rows.damping)
        self.bases = <float*>self.retain_array(allocate_rows(len(hot_rows.rows), self.stride))
        self.slots = <int32_t*>self.retain_array(hot_rows.slots)
        self.copied_rows = <int32_t*>self.retain_array(hot_rows.rows)
        self.n_copies = len(hot_rows.rows)
        self.tier_stops = hot_rows.tier_stops

    cdef float* get_latest(self, Py_ssize_t row) noexcept nogil:
        return self.shared + row * self.stride

    cdef void load_rows(self) noexcept nogil:
        cdef Py_ssize_t slot
        for slot in range(self.n_copies):
            load_shared_row(self, slot)

    cdef void merge_due(self) noexcept nogil:
        """Call after each chunk. The first `tier_stops[k]` copies merge every 2 ** k chunks."""
        cdef Py_ssize_t tier = 0
        self.n_chunks += 1
        while tier + 1 < self.tier_stops.shape[0] and self.n_chunks % (2 << tier) == 0:
            tier += 1
        self.merge_slots(self.tier_stops[tier])

    cdef void merge_slots(self, Py_ssize_t count) noexcept nogil:
        cdef State state
        cdef Py_ssize_t slot, offset
        cdef float* target
        self.init_state(&state)
        self.merge_count += count
        for slot in range(count):
            if slot + MERGES_AHEAD < count:
                queue_prefetch(&state, self.get_latest(self.copied_rows[slot + MERGES_AHEAD]), True)
                queue_prefetch(&state, self.bases + (slot + MERGES_AHEAD) * self.stride, True)
                queue_prefetch(&state, self.copies + (slot + MERGES_AHEAD) * self.stride, True)
            offset = slot * self.stride
            target = self.get_latest(self.copied_rows[slot])
            self.merge(
                &state, target, self.copies + offset, self.bases + offset, self.copied_rows[slot]
            )
            load_shared_row(self, slot)


cdef inline void load_shared_row(HogwildCache cache, Py_ssize_t slot) noexcept nogil:
    cdef Py_ssize_t offset = slot * cache.stride, size = cache.stride * sizeof(float)
    # The shared row is read once, since another thread may be writing it.
    memcpy(cache.bases + offset, cache.shared + cache.copied_rows[slot] * cache.stride, size)
    memcpy(cache.copies + offset, cache.bases + offset, size)


@cython.final
cdef class SynchronousCache(RowCache):
    """Sees no other worker's changes during a round, which makes the result repeatable.

    Workers declare their rows before a round. A row that only one of them declares is updated in
    place, and any other is copied and merged afterwards in the workers' order.
    """

    def __init__(self, matrix, Py_ssize_t capacity, damping):
        super().__init__(matrix, capacity, damping)
        self.slots = <int32_t*>self.retain_array(np.zeros(len(matrix), np.int32))
        self.copied_rows = <int32_t*>self.retain_array(np.empty(capacity, np.int32))
        self.declared_bits = <uint64_t*>self.retain_array(
            np.zeros(len(matrix) // 64 + 1, np.uint64)
        )
        self.declared = <int32_t*>self.retain_array(np.empty(capacity + 1, np.int32))

    cdef void clear_declared(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.n_declared):
            self.declared_bits[self.declared[k] >> 6] = 0
        self.n_declared = 0

    cdef void copy_conflicts(self, void** peers, int n_peers) noexcept nogil:
        cdef Py_ssize_t k, row, line, count = 0, row_bytes = self.stride * sizeof(float)
        cdef int peer, writers
        cdef float* next_row
        for k in range(self.n_copies):
            self.slots[self.copied_rows[k]] = 0
        for k in range(self.n_declared):
            row = self.declared[k]
            writers = 0
            if n_peers <= MAX_PEERS_TO_CHECK:
                for peer in range(n_peers):
                    writers += (<SynchronousCache>peers[peer]).is_declared(row)
                    if writers > 1:
                        break
            self.copied_rows[count] = row
            count += writers != 1
        self.n_copies = count

        for k in range(count):
            # The kernel's queue prefetches for writing, which would invalidate other cores' lines.
            next_row = self.shared + self.copied_rows[min(k + 2, count - 1)] * self.stride
            for line in range(self.stride // LINE_FLOATS):
                prefetch(next_row + line * LINE_FLOATS)
                prefetch(self.copies + (k + 2) * self.stride + line * LINE_FLOATS)
            row = self.copied_rows[k]
            self.slots[row] = k + 1
            memcpy(self.copies + k * self.stride, self.shared + row * self.stride, row_bytes)

    cdef void merge_copies(self, const RowCopy* copies, Py_ssize_t count) noexcept nogil:
        """Merge any workers' `copies` into the shared matrix. Those of one row must be adjacent.

        A row's first copy accumulates the others, and stays in the CPU cache meanwhile.
        """
        cdef State state
        cdef Py_ssize_t k, ahead, row
        cdef float* total = NULL
        cdef float* base
        cdef float weight
        self.init_state(&state)
        for k in range(count):
            ahead = min(k + MERGES_AHEAD, count - 1)
            row = copies[ahead].row
            prefetch(&self.damping[row])
            queue_prefetch(&state, copies[ahead].values, True)
            queue_prefetch(
                &state, self.shared + row * self.stride, row != copies[max(ahead - 1, 0)].row
            )
            row = copies[k].row
            base = self.shared + row * self.stride
            if total:
                self.merge(&state, total, copies[k].values, base, row)
            else:
                total, weight = copies[k].values, self.get_merge_weight(row)
                if weight < MIN_NEGLIGIBLE_WEIGHT:
                    blend(total, base, self.size, weight)
            if k + 1 == count or copies[k + 1].row != row:
                memcpy(base, total, self.stride * sizeof(float))
                total = NULL
