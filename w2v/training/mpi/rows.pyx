"""The row loops of an exchange. They release the GIL, so threads can divide the rows.

A row is sent as its difference from the base copy, in bfloat16: the upper half of each float.
"""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t
from libc.string cimport memcmp, memcpy

from w2v.training.kernel cimport LINE_FLOATS, State, prefetch
from w2v.training.row_cache cimport RowCache
from w2v.training.worker cimport Worker

from w2v.training.weights import allocate_rows

cdef enum:
    ROWS_AHEAD = 2

cdef union Bits:
    float value
    uint32_t bits


cdef class RankCache(RowCache):
    """This rank's weights, and a base copy of each row from its last exchange."""

    cdef size_t row_bytes
    cdef float merged_scale

    def __init__(self, matrix, Worker worker, damping, float rate_multiplier=1):
        """`worker` supplies the column of Adagrad's accumulator.

        Merged changes are divided by `rate_multiplier`.
        """
        super().__init__(matrix, len(matrix), damping)
        self.size, self.accumulator_column = worker.cache.size, worker.cache.accumulator_column
        self.row_bytes, self.merged_scale = self.stride * sizeof(float), 1 / rate_multiplier
        memcpy(self.copies, self.shared, matrix.nbytes)

    cdef inline float* get_local(self, Py_ssize_t row) noexcept nogil:
        return self.shared + row * self.stride

    cdef inline float* get_base(self, Py_ssize_t row) noexcept nogil:
        return self.copies + row * self.stride

    def find_changed(self, const int32_t[::1] rows, uint8_t[::1] changed):
        cdef Py_ssize_t k, row
        with nogil:
            for k in range(rows.shape[0]):
                # A changed row nearly always differs in its first cache line.
                row = get_row_ahead(rows, k + LINE_FLOATS)
                prefetch(self.get_local(row))
                prefetch(self.get_base(row))
                row = rows[k]
                changed[k] = memcmp(self.get_local(row), self.get_base(row), self.row_bytes) != 0

    def pack_changes(self, const int32_t[::1] rows, uint16_t[:, ::1] changes):
        cdef Py_ssize_t k
        with nogil:
            for k in range(rows.shape[0]):
                self.pack_row(rows, k, &changes[k, 0])

    cdef inline void pack_row(
        self, const int32_t[::1] rows, Py_ssize_t index, uint16_t* change
    ) noexcept nogil:
        """Pack `rows[index]`, and prefetch a later row line by line, so that the two overlap."""
        cdef const float* local = self.get_local(rows[index])
        cdef const float* base = self.get_base(rows[index])
        cdef Py_ssize_t line, start, ahead = (get_row_ahead(rows, index) - rows[index]) * self.stride
        for line in range(self.stride // LINE_FLOATS):
            start = line * LINE_FLOATS
            prefetch(local + ahead + start)
            prefetch(base + ahead + start)
            pack(local + start, base + start, change + start, LINE_FLOATS)

    def merge_changes(
        self,
        const int32_t[::1] rows,
        const uint16_t[:, ::1] changes,
        const Py_ssize_t[::1] indices,
        uint16_t[:, ::1] merged,
        uint8_t[::1] is_written,
    ):
        """On the owner rank, merge one rank's `changes` of `rows` into `merged[indices]`.

        `is_written` marks the entries of `merged` that hold an earlier rank's change.
        """
        cdef State state
        cdef Py_ssize_t k, row
        cdef uint16_t* total
        cdef float[:, ::1] scratch = allocate_rows(3, self.stride)
        # Without Adagrad's accumulator, a merge needs only the changes, and so no cold base row.
        cdef float* base = &scratch[2, 0]
        with nogil:
            self.init_state(&state)
            for k in range(rows.shape[0]):
                row, total = rows[k], &merged[indices[k], 0]
                if is_written[indices[k]]:
                    if self.accumulator_column:
                        base = self.get_base(row)
                    unpack(total, 1, base, &scratch[0, 0], self.stride)
                    unpack(&changes[k, 0], 1, base, &scratch[1, 0], self.stride)
                    self.merge(&state, &scratch[0, 0], &scratch[1, 0], base, row)
                    pack(&scratch[0, 0], base, total, self.stride)
                else:
                    memcpy(total, &changes[k, 0], self.stride * sizeof(uint16_t))
                    is_written[indices[k]] = True

    def apply_merged(
        self,
        const uint16_t[:, ::1] sent,
        const int32_t[::1] rows,
        const uint16_t[:, ::1] merged,
        const Py_ssize_t[::1] indices,
    ):
        """Apply the `merged` changes, and merge in the local updates since the exchange began.

        `indices` has each row's index in `sent`, or -1 if the row was not sent.
        """
        cdef State state
        cdef Py_ssize_t k, row
        cdef float[:, ::1] scratch = allocate_rows(4, self.stride)
        cdef float* before = &scratch[0, 0]
        cdef float* local = &scratch[1, 0]
        cdef uint16_t* change = <uint16_t*>&scratch[2, 0]
        cdef const uint16_t* zeros = <uint16_t*>&scratch[3, 0]
        cdef const uint16_t* sent_change
        cdef bint has_updates
        with nogil:
            self.init_state(&state)
            for k in range(rows.shape[0]):
                row, sent_change = rows[k], &sent[indices[k], 0] if indices[k] >= 0 else zeros
                # A row that packs as before loses its rounding residual, so nothing is sent again.
                self.pack_row(rows, k, change)
                has_updates = memcmp(change, sent_change, self.stride * sizeof(uint16_t)) != 0
                if has_updates:
                    unpack(sent_change, 1, self.get_base(row), before, self.stride)
                    memcpy(local, self.get_local(row), self.row_bytes)
                unpack(
                    &merged[k, 0], self.merged_scale, self.get_base(row), self.get_local(row), self.stride
                )
                memcpy(self.get_base(row), self.get_local(row), self.row_bytes)
                if has_updates:
                    self.merge(&state, self.get_local(row), local, before, row)


cdef inline void pack(
    const float* values, const float* base, uint16_t* change, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    cdef Bits cast
    for k in range(count):
        cast.value = values[k] - base[k]
        change[k] = <int32_t>(cast.bits + 0x8000U) >> 16


cdef inline void unpack(
    const uint16_t* change, float scale, const float* base, float* values, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t k
    cdef Bits cast
    for k in range(count):
        cast.bits = <uint32_t>change[k] << 16
        values[k] = base[k] + scale * cast.value


cdef inline Py_ssize_t get_row_ahead(const int32_t[::1] rows, Py_ssize_t k) noexcept nogil:
    return rows[min(k + ROWS_AHEAD, rows.shape[0] - 1)]
