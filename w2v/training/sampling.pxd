from libc.stdint cimport int32_t, uint32_t, uint64_t

from w2v.training.kernel cimport prefetch


cdef extern from *:
    ctypedef unsigned long long uint128 "unsigned __int128"


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """Wang Yi's wyrand: a counter, scrambled by one wide multiplication."""
    state[0] += 0xA0761D6478BD642FULL
    cdef uint128 product = <uint128>state[0] * (state[0] ^ 0xE7037ED1A0B428DBULL)
    return <uint64_t>(product >> 64) ^ <uint64_t>product


cdef inline uint64_t skip_random(uint64_t state, uint64_t count) noexcept nogil:
    """The state after `count` calls of `next_random`."""
    return state + count * 0xA0761D6478BD642FULL


cdef inline uint64_t get_random(uint64_t state, uint64_t count) noexcept nogil:
    state = skip_random(state, count)
    return next_random(&state)


cdef inline uint64_t derive_seed(uint64_t seed, uint64_t index) noexcept nogil:
    """The initial state of an independent generator for each `index`."""
    seed = next_random(&seed) ^ index
    return next_random(&seed)


cdef inline uint32_t scale_to_range(uint32_t bits, uint32_t bound) noexcept nogil:
    return (<uint64_t>bits * bound) >> 32


cdef inline int32_t mask_if_less(uint32_t left, uint32_t right) noexcept nogil:
    """-1 if left < right, else 0. A comparison would become a branch that is hard to predict."""
    return (<uint64_t>left - right) >> 32


cdef inline void subsample(
    const uint32_t* ids,
    Py_ssize_t count,
    const int32_t* id_map,
    const uint32_t* keep_thresholds,
    uint64_t* state,
    int32_t* words,
) noexcept nogil:
    """Set `words` to the word index of each id, or -1 if it is unknown or subsampled.

    The loops are short and branchless, so that their cache misses overlap.
    """
    cdef Py_ssize_t index
    cdef int32_t word
    for index in range(count):
        prefetch(id_map + ids[index])
    for index in range(count):
        words[index] = id_map[ids[index]]
        prefetch(keep_thresholds + words[index] + 1)
    for index in range(count):
        word = words[index]
        words[index] = word | mask_if_less(keep_thresholds[word + 1], <uint32_t>next_random(state))


cdef struct AliasColumn:
    uint32_t threshold  # random bits below this select the column's own word
    int32_t alias


cdef inline int32_t select_column(uint64_t bits, uint32_t size) noexcept nogil:
    return scale_to_range(bits >> 32, size)


cdef inline int32_t draw_alias(
    const AliasColumn* table, uint32_t size, uint64_t* state
) noexcept nogil:
    cdef uint64_t bits = next_random(state)
    cdef int32_t column = select_column(bits, size), alias = table[column].alias
    return alias ^ ((alias ^ column) & mask_if_less(<uint32_t>bits, table[column].threshold))
