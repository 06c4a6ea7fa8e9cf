"""A hash table over adjacent pairs of ids."""

from libc.stdint cimport int64_t, uint32_t, uint64_t

import numpy as np


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    BATCH = 256  # positions whose slots are prefetched together
    INITIAL_SLOT_BITS = 10
    FILTER_BITS = 21

cdef uint64_t HASH_MULTIPLIER = 0x9E3779B97F4A7C15ULL


SLOT = np.dtype([("pair", np.uint64), ("value", np.int64)])


cdef inline uint64_t load_pair(const uint32_t* ids) noexcept nogil:
    return <uint64_t> ids[0] << 32 | ids[1]


cdef inline uint64_t hash_pair(uint64_t pair) noexcept nogil:
    pair *= HASH_MULTIPLIER
    return (pair ^ pair >> 32) * HASH_MULTIPLIER


cdef inline uint64_t get_filter_bit(uint64_t pair) noexcept nogil:
    return hash_pair(pair) >> (64 - FILTER_BITS)


cdef class PairTable:
    """A positive number for each of some pairs. `check_growth(pairs, bytes)` may raise."""

    def __init__(self, check_growth=None):
        self.check_growth = check_growth
        self.allocate(INITIAL_SLOT_BITS)
        self.filter.resize(1 << FILTER_BITS - 6)

    def set(self, uint32_t left, uint32_t right, int64_t value):
        cdef uint64_t pair = <uint64_t> left << 32 | right, bit = get_filter_bit(pair)
        self.reserve(1)
        self.find_or_insert(pair).value = value
        self.filter[bit >> 6] |= 1ULL << (bit & 63)

    def count(
        self,
        const uint32_t[::1] ids,
        const float[::1] counts,
        const float[::1] partner_limits,
        uint32_t partition,
        uint32_t partition_count,
    ):
        """Count one partition of the pairs in `ids`, so that threads can have a table each.

        A pair is skipped if either word's count reaches the other word's partner limit.
        """
        cdef uint64_t[BATCH] batch
        cdef Py_ssize_t start = 0, stop, i, batch_size
        cdef uint32_t left, right
        cdef uint64_t pair, owner
        with nogil:
            while start < ids.shape[0] - 1:
                stop = min(start + BATCH, ids.shape[0] - 1)
                batch_size = 0
                for i in range(start, stop):
                    left, right = ids[i], ids[i + 1]
                    pair = batch[batch_size] = load_pair(&ids[i])
                    owner = (hash_pair(pair) & 0xFFFFFFFFU) * partition_count >> 32
                    # Without branches, since none of the three could be predicted.
                    batch_size += (
                        <int> (counts[left] < partner_limits[right])
                        & <int> (counts[right] < partner_limits[left])
                        & <int> (owner == partition)
                    )
                self.reserve(batch_size)
                for i in range(batch_size):
                    prefetch(self.data + self.get_home_slot(batch[i]))
                for i in range(batch_size):
                    self.find_or_insert(batch[i]).value += 1
                start = stop

    def look_up_pairs(self, const uint32_t[::1] ids):
        """The value that was `set` for the pair that starts at each position, or 0."""
        values = np.zeros(ids.shape[0], np.uint32)
        cdef uint32_t[::1] view = values
        cdef Py_ssize_t[BATCH] batch
        cdef Py_ssize_t start = 0, i, batch_size
        cdef const uint64_t* filter = self.filter.data()
        cdef uint64_t bit
        with nogil:
            while start < ids.shape[0] - 1:
                batch_size = 0
                for i in range(start, min(start + BATCH, ids.shape[0] - 1)):
                    bit, batch[batch_size] = get_filter_bit(load_pair(&ids[i])), i
                    batch_size += filter[bit >> 6] >> (bit & 63) & 1
                for i in range(batch_size):
                    prefetch(self.data + self.get_home_slot(load_pair(&ids[batch[i]])))
                for i in range(batch_size):
                    view[batch[i]] = self.find(load_pair(&ids[batch[i]])).value
                start += BATCH
        return values

    cdef inline size_t get_home_slot(self, uint64_t pair) noexcept nogil:
        return hash_pair(pair) >> (64 - self.bits)

    cdef inline Slot* find(self, uint64_t pair) noexcept nogil:
        """The pair's slot, or else the empty one where it belongs."""
        cdef size_t index = self.get_home_slot(pair), mask = (<size_t> 1 << self.bits) - 1
        while self.data[index].pair != pair and self.data[index].pair != 0:
            index = (index + 1) & mask
        return self.data + index

    cdef inline Slot* find_or_insert(self, uint64_t pair) noexcept nogil:
        cdef Slot* slot = self.find(pair)
        self.size += slot.pair == 0
        slot.pair = pair
        return slot

    cdef int reserve(self, size_t extra_count) except -1 nogil:
        cdef const Slot* old = self.data
        cdef size_t old_count = <size_t> 1 << self.bits, i
        if self.size + extra_count <= old_count // 4 * 3:
            return 0
        with gil:
            if self.check_growth is not None:
                self.check_growth(self.size, 3 * old_count * sizeof(Slot))
            old_slots = self.slots
            self.allocate(self.bits + 1)
            with nogil:
                for i in range(old_count):
                    if old[i].pair:
                        self.find(old[i].pair)[0] = old[i]
            del old_slots
        return 0

    cdef allocate(self, int bits):
        slots = np.zeros(<size_t> 1 << bits, SLOT)
        cdef Slot[::1] view = slots
        self.slots, self.data, self.bits = slots, &view[0], bits
