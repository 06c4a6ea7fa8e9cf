cimport cython
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from w2v.training.kernel cimport LINE_FLOATS, Kernel, State, prefetch, queue_prefetch


cdef inline float* select_row(
    float* shared, float* copies, Py_ssize_t stride, Py_ssize_t row, Py_ssize_t slot
) noexcept nogil:
    slot -= 1
    # Arithmetic, because a branch here would be mispredicted half of the time.
    cdef size_t in_place = <size_t>(shared + row * stride)
    cdef size_t copy = <size_t>copies + slot * stride * sizeof(float)
    return <float*>(copy ^ ((copy ^ in_place) & <size_t>(slot >> 63)))


cdef class RowCache:
    cdef const Kernel* kernel
    cdef Py_ssize_t stride
    cdef int size  # the columns that the kernel works on
    cdef float* shared
    cdef float* copies
    cdef int32_t* slots  # each row's index in `copies` plus 1, or 0 for a row used in place
    cdef int32_t* copied_rows  # the rows in `copies`
    cdef Py_ssize_t n_copies
    cdef list buffers
    cdef const float[::1] damping  # by row: the fraction of overlap that a merge removes
    cdef const float[::1] saturation  # by row, at `initial_rate`; None if changes are summed
    cdef float worker_count, rate, initial_rate
    cdef Py_ssize_t accumulator_column  # of Adagrad's accumulator, or 0

    cdef void* allocate(self, Py_ssize_t size) except NULL
    cdef void* retain_array(self, object array) except NULL
    cdef float* get_latest(self, Py_ssize_t row) noexcept nogil
    cdef void merge(
        self, State* state, float* target, float* source, float* base, Py_ssize_t row
    ) noexcept nogil

    cdef inline float get_merge_weight(self, Py_ssize_t row) noexcept nogil:
        """1 for a row that barely moves between merges, and 1 / workers for one that converges."""
        if self.saturation is None:
            return 1
        cdef float saturation = self.saturation[row] * self.rate / self.initial_rate
        return (1 + saturation) / (1 + saturation * self.worker_count)

    cdef inline float* get_row(self, Py_ssize_t row) noexcept nogil:
        return select_row(self.shared, self.copies, self.stride, row, self.slots[row])

    cdef inline void find_rows(
        self, Py_ssize_t first_row, const int32_t* offsets, Py_ssize_t count, float** rows
    ) noexcept nogil:
        # Local copies, since the compiler must assume that `rows` overlaps the attributes.
        cdef const int32_t* slots = self.slots
        cdef float* shared = self.shared
        cdef float* copies = self.copies
        cdef Py_ssize_t k, row, stride = self.stride
        for k in range(count):
            row = first_row + offsets[k]
            rows[k] = select_row(shared, copies, stride, row, slots[row])

    cdef inline void find_row_range(
        self, Py_ssize_t first_row, Py_ssize_t count, float** rows
    ) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(count):
            rows[k] = self.get_row(first_row + k)

    cdef inline void init_state(self, State* state) noexcept nogil:
        memset(state, 0, sizeof(State))
        state.size, state.lines = self.size, (self.size + LINE_FLOATS - 1) // LINE_FLOATS
        queue_prefetch(state, self.copies, True)  # so that the queue always has a last row


@cython.final
cdef class HogwildCache(RowCache):
    cdef float* bases
    cdef int64_t[::1] tier_stops
    cdef int64_t n_chunks
    cdef readonly int64_t merge_count  # of rows, so far

    cdef void load_rows(self) noexcept nogil
    cdef void merge_due(self) noexcept nogil
    cdef void merge_slots(self, Py_ssize_t count) noexcept nogil


cdef struct RowCopy:
    float* values
    int32_t row


@cython.final
cdef class SynchronousCache(RowCache):
    cdef uint64_t* declared_bits  # a bit for each row that this round will touch
    cdef int32_t* declared
    cdef Py_ssize_t n_declared

    cdef inline bint is_declared(self, Py_ssize_t row) noexcept nogil:
        return self.declared_bits[row >> 6] >> (row & 63) & 1

    cdef inline void declare_row(self, Py_ssize_t row) noexcept nogil:
        """Record that this round will read or write `row`."""
        cdef bint is_new = not self.is_declared(row)
        self.declared_bits[row >> 6] |= 1ULL << (row & 63)
        self.declared[self.n_declared] = row
        self.n_declared += is_new

    cdef inline void declare_list(
        self, Py_ssize_t first_row, const int32_t* offsets, Py_ssize_t count
    ) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(count):
            self.declare_row(first_row + offsets[k])

    cdef inline void declare_range(self, Py_ssize_t first_row, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(count):
            self.declare_row(first_row + k)

    cdef void clear_declared(self) noexcept nogil
    cdef void copy_conflicts(self, void** peers, int n_peers) noexcept nogil
    cdef void merge_copies(self, const RowCopy* copies, Py_ssize_t count) noexcept nogil
