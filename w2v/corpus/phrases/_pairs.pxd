from libc.stdint cimport int64_t, uint64_t
from libcpp.vector cimport vector


cdef struct Slot:
    uint64_t pair  # the left id above the right one; 0, a pair of marks, while the slot is empty
    int64_t value


cdef class PairTable:
    cdef:
        readonly size_t size
        readonly object slots
        object check_growth
        Slot* data
        int bits
        # A bit for the hash of each pair that was `set`. It rules out most other pairs from the
        # CPU's cache.
        vector[uint64_t] filter

    cdef size_t get_home_slot(self, uint64_t pair) noexcept nogil
    cdef Slot* find(self, uint64_t pair) noexcept nogil
    cdef Slot* find_or_insert(self, uint64_t pair) noexcept nogil
    cdef int reserve(self, size_t extra_count) except -1 nogil
    cdef allocate(self, int bits)
