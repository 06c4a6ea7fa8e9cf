"""Splits text into tokens and numbers them in order of first appearance.

Any number of threads may `look_up` and `count` blocks while one calls `assign_ids` in block order.
Only that thread adds words, so the ids never depend on how the threads were scheduled.
"""

from cpython.unicode cimport PyUnicode_AsEncodedString
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memset

import numpy as np


cdef extern from "<shared_mutex>" nogil:
    cdef cppclass SharedMutex "std::shared_mutex":
        void lock()
        void unlock()
        void lock_shared()
        void unlock_shared()


cdef extern from * nogil:
    """
    #define load_acquire(address) __atomic_load_n(address, __ATOMIC_ACQUIRE)
    #define store_release(address, value) __atomic_store_n(address, value, __ATOMIC_RELEASE)
    #define add_atomic(address, value) __atomic_fetch_add(address, value, __ATOMIC_RELAXED)
    #ifdef __GLIBC__
    #include <malloc.h>
    #else
    #define malloc_trim(keep)
    #define mallopt(parameter, value)
    #endif
    """
    uint32_t load_acquire(const uint32_t* address)
    void store_release(uint32_t* address, uint32_t value)
    void add_atomic(int64_t* address, int64_t value)
    enum: M_ARENA_MAX
    void malloc_trim(size_t keep)
    void mallopt(int parameter, int value)
    void prefetch "__builtin_prefetch"(const void* address)
    int count_trailing_zeros "__builtin_ctzll"(uint64_t bits)


cdef enum:
    LINE_END = 0  # spelled </s>
    DOCUMENT_END = 1  # spelled as a line break
    MAX_INLINE_BYTES = 11  # bytes that fit in a slot
    STRIDE = 64  # bytes searched for separators at once
    BATCH = 128  # tokens whose slots are prefetched together
    PREFETCH_DISTANCE = 32  # tokens between the prefetch of a count and its use
    INITIAL_SLOT_BITS = 10
    FREQUENT_IDS = 1 << 14  # the first ids are mostly frequent, and are counted per thread

# The columns of `find_absent`'s result.
cdef enum:
    INDEX, START, LENGTH

# Marks a token that the table lacks. The other bits say where it starts in its block.
cdef uint32_t ABSENT = 1U << 31
cdef uint64_t HASH_MULTIPLIER = 0x9E3779B97F4A7C15ULL
cdef uint64_t BYTE_ONES = 0x0101010101010101ULL
cdef uint64_t[MAX_INLINE_BYTES + 1] HEAD_MASKS = [(1 << 8 * min(n, 8)) - 1 for n in range(12)]
cdef uint32_t[MAX_INLINE_BYTES + 1] TAIL_MASKS = [(1 << 8 * max(n - 8, 0)) - 1 for n in range(12)]


# `head` and `tail` hold a short word and its length, so that finding it touches one cache line.
# For a long word they hold its hash.
cdef struct Slot:
    uint64_t head
    uint32_t tail
    uint32_t id_plus_one  # 0 while the slot is empty

cdef struct Token:
    const uint8_t* text
    size_t length
    uint64_t head
    uint32_t tail
    size_t home  # the first slot to try

cdef struct Entry:
    size_t start  # in the string pool
    int64_t count


cdef inline uint64_t load8(const uint8_t* text) noexcept nogil:
    cdef uint64_t value
    memcpy(&value, text, 8)
    return value


cdef inline uint64_t mix(uint64_t value) noexcept nogil:
    value *= HASH_MULTIPLIER
    return value ^ (value >> 32)


cdef inline bint is_separator(uint8_t byte) noexcept nogil:
    return byte == c' ' or byte == c'\n' or byte == c'\t' or byte == c'\r'


cdef inline uint64_t find_separator_bits(const uint8_t* text, size_t available) noexcept nogil:
    """One bit for each of the next 64 bytes that is a space or a control character."""
    cdef uint8_t[STRIDE] padded
    cdef uint64_t bits = 0, chunk, low
    cdef int i
    if available < STRIDE:
        memset(padded, c'x', STRIDE)
        text = <const uint8_t*> memcpy(padded, text, available)
    for i in range(0, STRIDE, 8):
        chunk = load8(text + i)
        low = ~(((chunk & 0x7F * BYTE_ONES) + 0x5F * BYTE_ONES) | chunk) & 0x80 * BYTE_ONES
        bits |= (low * 0x0002040810204081ULL >> 56) << i  # gathers the top bit of each byte
    return bits


cdef inline void make_key(Token* token, const uint8_t* limit) noexcept nogil:
    """Fill in `head` and `tail`, reading no byte at or after `limit`."""
    cdef uint8_t[16] padded
    cdef const uint8_t* text = token.text
    cdef size_t length = token.length, i = 0
    if length > MAX_INLINE_BYTES:
        token.head = length
        while i + 8 < length:
            token.head = mix(token.head ^ load8(text + i))
            i += 8
        token.head = mix(token.head ^ load8(text + length - 8))
        token.tail = 0xFFFFFFFFU
        return
    if limit - text < 12:
        memset(padded, 0, 16)
        text = <const uint8_t*> memcpy(padded, text, length)
    token.head = load8(text) & HEAD_MASKS[length]
    token.tail = (load8(text + 4) >> 32 & TAIL_MASKS[length]) | length << 24


cdef void* reallocate(void* memory, size_t size) except NULL:
    memory = realloc(memory, size)
    if memory == NULL:
        raise MemoryError
    return memory


cdef class WordTable:
    """Words with their ids and counts. `check_growth(words, bytes)` may raise to stop growth.

    `checksum` is kept only `with_checksum`, since it doubles the time of the serial step.
    """

    cdef:
        readonly size_t size
        readonly uint64_t checksum  # of every id assigned, in order
        object check_growth
        object slot_memory  # NumPy's, because it asks for huge pages
        Slot* slots
        int slot_bits
        Entry* entries  # and one more, for where the last word ends
        size_t capacity
        uint8_t* pool  # the string pool: each word followed by a space
        size_t pool_capacity
        SharedMutex mutex  # held exclusively while memory is reallocated
        bint with_checksum

    def __init__(self, check_growth=None, bint with_checksum=False):
        self.check_growth, self.with_checksum = check_growth, with_checksum
        self.grow_slots(INITIAL_SLOT_BITS)
        self.entries[0].start = 0
        self.add(["</s>", "\n"])

    def __dealloc__(self):
        free(self.entries)
        free(self.pool)

    def add(self, words):
        """The ids of `words`, which are added if they are new."""
        cdef bytes word
        cdef Token token
        cdef const uint8_t* text
        cdef Py_ssize_t i
        ids = np.empty(len(words), np.uint32)
        cdef uint32_t[::1] view = ids
        for i in range(view.shape[0]):
            word = PyUnicode_AsEncodedString(words[i], "utf-8", "surrogateescape")
            text = word
            self.prepare(&token, text, len(word), text + len(word))
            view[i] = self.intern(&token)
        return ids

    def look_up(self, bytes block, default=None):
        """The ids of a block's tokens. New words get `default`, or an id from `assign_ids`."""
        cdef const uint8_t* text = block
        cdef size_t size = len(block), token_count, i
        cdef uint32_t default_id = ABSENT if default is None else default
        if size >= ABSENT:
            raise ValueError("a block of text must be under 2 GiB")
        ids = np.empty(size + 1, np.uint32)
        cdef uint32_t[::1] view = ids
        with nogil:
            self.mutex.lock_shared()
            token_count = self.scan(text, size, &view[0])
            self.mutex.unlock_shared()
            if default_id != ABSENT:
                for i in range(token_count):
                    view[i] = default_id if view[i] >= ABSENT else view[i]
        ids.resize(token_count, refcheck=False)  # frees most of it, since tokens have several bytes
        return ids

    def assign_ids(self, bytes block, uint32_t[::1] ids, const uint32_t[:, ::1] absent=None):
        """Number the new words in `look_up`'s result. `absent` saves calling `find_absent`."""
        cdef const uint8_t* text = block
        cdef const uint8_t* limit = text + len(block)
        cdef Token[BATCH] batch
        cdef uint64_t checksum = self.checksum
        cdef Py_ssize_t i, first = 0, count
        if absent is None:
            absent = find_absent(block, ids)
        with nogil:
            while first < absent.shape[0]:
                count = min(<Py_ssize_t>BATCH, absent.shape[0] - first)
                for i in range(first, first + count):
                    prefetch(text + absent[i, START])
                    prefetch(&ids[absent[i, INDEX]])
                for i in range(first, first + count):
                    self.prepare(&batch[i - first], text + absent[i, START], absent[i, LENGTH], limit)
                for i in range(first, first + count):
                    ids[absent[i, INDEX]] = self.intern(&batch[i - first])
                first += count
            for i in range(ids.shape[0] if self.with_checksum else 0):
                checksum = ((checksum << 5 | checksum >> 59) + ids[i] + 1) * HASH_MULTIPLIER
        self.checksum = checksum

    def count(self, const uint32_t[::1] ids):
        """Count the ids of a block after `assign_ids`."""
        cdef uint32_t[::1] rare = np.empty(ids.shape[0] + 1, np.uint32)
        cdef uint32_t[::1] frequent = np.zeros(FREQUENT_IDS + 1, np.uint32)
        cdef Py_ssize_t i, rare_count = 0
        cdef uint32_t word
        with nogil:
            for i in range(ids.shape[0]):
                word = rare[rare_count] = ids[i]
                frequent[min(word, <uint32_t>FREQUENT_IDS)] += 1
                rare_count += word >= FREQUENT_IDS
            self.mutex.lock_shared()
            for i in range(FREQUENT_IDS):
                if frequent[i]:
                    add_atomic(&self.entries[i].count, frequent[i])
            for i in range(rare_count):
                prefetch(&self.entries[rare[min(i + PREFETCH_DISTANCE, rare_count - 1)]])
                add_atomic(&self.entries[rare[i]].count, 1)
            self.mutex.unlock_shared()

    def finish(self):
        """The string pool and the counts. This empties the table."""
        cdef size_t i
        self.allocate_slots(INITIAL_SLOT_BITS)
        counts = np.empty(self.size, np.int64)
        cdef int64_t[::1] view = counts
        for i in range(self.size):
            view[i] = self.entries[i].count
        cdef size_t length = self.entries[self.size].start
        self.entries = <Entry*> reallocate(self.entries, sizeof(Entry))
        self.size = self.capacity = 0
        return self.pool[:length], counts

    cdef size_t scan(self, const uint8_t* text, size_t size, uint32_t* ids) noexcept nogil:
        cdef Token[BATCH + STRIDE + 1] batch
        cdef const uint8_t* limit = text + size
        cdef size_t batch_size = 0, token_count = 0, start = 0, base = 0, end
        cdef uint64_t candidates
        cdef uint8_t byte
        while base < size:
            candidates = find_separator_bits(text + base, size - base)
            while candidates:
                end = base + count_trailing_zeros(candidates)
                candidates &= candidates - 1
                byte = text[end]
                if not is_separator(byte):
                    continue
                if end > start:
                    self.prepare(&batch[batch_size], text + start, end - start, limit)
                    batch_size += 1
                if byte == c'\r' or byte == c'\n' and not (end and text[end - 1] == c'\r'):
                    batch[batch_size].length = 0
                    batch_size += 1
                start = end + 1
            base += STRIDE
            if batch_size >= BATCH:
                self.resolve(batch, batch_size, text, ids + token_count)
                token_count += batch_size
                batch_size = 0
        if size > start:
            self.prepare(&batch[batch_size], text + start, size - start, limit)
            batch_size += 1
        self.resolve(batch, batch_size, text, ids + token_count)
        return token_count + batch_size

    cdef inline void prepare(
        self, Token* token, const uint8_t* text, size_t length, const uint8_t* limit
    ) noexcept nogil:
        token.text, token.length = text, length
        make_key(token, limit)
        token.home = self.get_home_slot(token.head, token.tail)
        prefetch(&self.slots[token.home])

    cdef inline void resolve(
        self, const Token* batch, size_t count, const uint8_t* block, uint32_t* ids
    ) noexcept nogil:
        """Write the ids of a batch, in which a token of no length is a line break."""
        cdef size_t i
        cdef uint32_t id_plus_one
        for i in range(count):
            if batch[i].length == 0:
                ids[i] = DOCUMENT_END
            else:
                id_plus_one = self.find(&batch[i])
                ids[i] = id_plus_one - 1 if id_plus_one else ABSENT + (batch[i].text - block)

    cdef inline size_t get_home_slot(self, uint64_t head, uint32_t tail) noexcept nogil:
        return (mix(head) + tail) * HASH_MULTIPLIER >> (64 - self.slot_bits)

    cdef inline size_t get_next_slot(self, size_t index) noexcept nogil:
        return (index + 1) & ((<size_t> 1 << self.slot_bits) - 1)

    cdef inline uint32_t find(self, const Token* token) noexcept nogil:
        """The token's id plus one, or 0."""
        cdef size_t index = token.home
        cdef const Slot* slot
        cdef uint32_t id_plus_one
        while True:
            slot = &self.slots[index]
            id_plus_one = load_acquire(&slot.id_plus_one)
            if id_plus_one == 0:
                return 0
            if slot.head == token.head and slot.tail == token.tail:
                if token.length <= MAX_INLINE_BYTES or self.is_word(id_plus_one - 1, token):
                    return id_plus_one
            index = self.get_next_slot(index)

    cdef inline bint is_word(self, uint32_t word, const Token* token) noexcept nogil:
        cdef size_t start = self.entries[word].start
        return (
            self.entries[word + 1].start - start == token.length + 1
            and memcmp(self.pool + start, token.text, token.length) == 0
        )

    cdef int64_t intern(self, Token* token) except -1 nogil:
        cdef const uint8_t* text = token.text
        cdef size_t length = token.length
        token.home = self.get_home_slot(token.head, token.tail)  # the table may have grown
        cdef uint32_t id_plus_one = self.find(token)
        if id_plus_one:
            return id_plus_one - 1

        cdef size_t start = self.entries[self.size].start, end = start + length + 1
        if self.size == self.capacity or end > self.pool_capacity:
            with gil:
                self.grow(end)
        memcpy(self.pool + start, text, length)
        self.pool[end - 1] = c' '
        self.entries[self.size].count = 0
        self.size += 1
        self.entries[self.size].start = end
        self.publish(token.head, token.tail, self.size)
        return self.size - 1

    cdef void publish(self, uint64_t head, uint32_t tail, uint32_t id_plus_one) noexcept nogil:
        cdef size_t index = self.get_home_slot(head, tail)
        while self.slots[index].id_plus_one:
            index = self.get_next_slot(index)
        self.slots[index].head, self.slots[index].tail = head, tail
        store_release(&self.slots[index].id_plus_one, id_plus_one)

    cdef grow(self, size_t pool_bytes):
        """Reserve memory for one more word, with which the string pool takes `pool_bytes`."""
        cdef bint full = self.size == self.capacity
        if self.check_growth is not None:
            # Peak memory until the next growth. Rehashing needs both the old and new slots.
            slot_bytes = (3 if full else 1) * sizeof(Slot) << self.slot_bits
            entry_bytes = self.capacity * sizeof(Entry)
            self.check_growth(self.size, slot_bytes + entry_bytes + 2 * pool_bytes)
        with nogil:
            self.mutex.lock()
        try:
            if full:
                self.grow_slots(self.slot_bits + 1)
            if pool_bytes > self.pool_capacity:
                pool_bytes += pool_bytes // 4 + 4096
                self.pool = <uint8_t*> reallocate(self.pool, pool_bytes)
                self.pool_capacity = pool_bytes
        finally:
            self.mutex.unlock()

    cdef grow_slots(self, int bits):
        cdef size_t capacity = (<size_t> 5 << bits) // 8, i
        cdef size_t old_count = <size_t> 1 << self.slot_bits if self.slots else 0
        cdef const Slot* old = self.slots
        self.entries = <Entry*> reallocate(self.entries, (capacity + 1) * sizeof(Entry))
        old_memory = self.slot_memory
        self.allocate_slots(bits)
        self.capacity = capacity
        for i in range(old_count):
            if old[i].id_plus_one:
                self.publish(old[i].head, old[i].tail, old[i].id_plus_one)
        del old_memory

    cdef allocate_slots(self, int bits):
        cdef uint8_t[::1] memory = np.zeros(sizeof(Slot) << bits, np.uint8)
        self.slot_memory, self.slots, self.slot_bits = memory.base, <Slot*> &memory[0], bits


def find_absent(bytes block, const uint32_t[::1] ids):
    """For each token that `look_up` did not find: its index in `ids`, its start and its length."""
    cdef const uint8_t* text = block
    cdef const Py_ssize_t[::1] indices = np.flatnonzero(np.asarray(ids) >= ABSENT)
    cdef uint32_t[:, ::1] absent = np.empty((len(indices), 3), np.uint32)
    cdef Py_ssize_t i, start, end, size = len(block)
    with nogil:
        for i in range(indices.shape[0]):
            start = end = ids[indices[i]] - ABSENT
            while end < size and not is_separator(text[end]):
                end += 1
            absent[i, INDEX], absent[i, START], absent[i, LENGTH] = indices[i], start, end - start
    return absent.base


def mark_line_ends(uint32_t[::1] ids, bint starts_inside_line):
    """Turn each line break that follows a word into LINE_END. Call after `assign_ids`."""
    cdef Py_ssize_t i
    if not ids.shape[0]:
        return
    cdef uint32_t* words = &ids[0]
    with nogil:
        # Backwards and branch-free, to vectorize.
        for i in range(ids.shape[0] - 1, 0, -1):
            words[i] -= (words[i] == <uint32_t>DOCUMENT_END) & (words[i - 1] != words[i])
        words[0] -= words[0] == DOCUMENT_END and starts_inside_line


def release_freed_memory():
    """Return the C library's free lists to the operating system."""
    malloc_trim(0)


def use_single_malloc_arena():
    """Call before any thread starts. `malloc_trim` cannot shrink the arenas of other threads."""
    mallopt(M_ARENA_MAX, 1)
