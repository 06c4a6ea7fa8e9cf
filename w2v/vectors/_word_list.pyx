"""Words as UTF-8 bytes: a compact list with exact and approximate search, and n-gram hashes."""

from cpython.unicode cimport PyUnicode_AsEncodedString, PyUnicode_Check
from libc.stdint cimport int8_t, int64_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy
from libcpp.algorithm cimport partial_sort

import numpy as np

from w2v.corpus.tokens import parse_token


cdef extern from "<functional>" nogil:
    size_t hash_word "std::hash<std::string_view>()"(string_view)

cdef extern from "<string.h>" nogil:
    void* memmem(const void*, size_t, const void*, size_t)

cdef enum CharacterClass:
    LETTER, DIGIT, SEPARATOR


cdef class WordList:
    """Words in row order. A million take 25 MB here, and 140 MB as a list with a dict.

    Unlike the corpus's `WordTable`, it allows duplicates and words with spaces, as vector files do.
    An integer is stored as its decimal string.
    """

    def __init__(self, words=(), bint integers=False):
        cdef bytes encoded
        self.integers = integers
        self.starts.push_back(0)
        for word in words:
            self.integers |= not PyUnicode_Check(word)
            encoded = to_bytes(spell_token(word))
            self.append(encoded, len(encoded))

    @staticmethod
    def from_text(bytes text, char separator, size_t max_count, bint integers=False):
        """The first `max_count` parts of UTF-8 `text`, with no Python object for each."""
        cdef WordList words = WordList((), integers)
        cdef const char* start = text
        cdef const char* end = start + len(text)
        cdef const char* stop
        while start <= end and words.starts.size() <= max_count:
            stop = <const char*>memchr(start, separator, end - start)
            stop = stop if stop else end
            words.append(start, stop - start)
            start = stop + 1
        return words

    def to_text(self, uint8_t separator):
        """Undo `from_text`, as an array of bytes."""
        text = np.full(self.pool.size() + len(self), separator, np.uint8)
        cdef uint8_t[::1] view = text
        cdef size_t row
        cdef string_view word
        for row in range(self.starts.size() - 1):
            word = self.get_bytes(row)
            memcpy(&view[self.starts[row] + row], word.data(), word.size())
        return text[: len(text) - 1]

    def __reduce__(self):
        return WordList, (list(self), self.integers)

    def __len__(self):
        return self.starts.size() - 1

    def __getitem__(self, Py_ssize_t row):
        if not 0 <= row < len(self):
            raise IndexError(row)
        return self.get_word(row)

    def __iter__(self):
        return (self.get_word(row) for row in range(len(self)))

    def index(self):
        """Build the hash table for `find`, and return the rows that repeat an earlier word."""
        cdef size_t row, slot
        self.slots.assign(<size_t>2 << len(self).bit_length(), -1)
        duplicates = []
        for row in range(self.starts.size() - 1):
            slot = self.find_slot(self.get_bytes(row))
            if self.slots[slot] < 0:
                self.slots[slot] = row
            else:
                duplicates.append(row)
        return duplicates

    def count_integers(self):
        """The number of words that are decimal integers."""
        cdef size_t row, count = 0
        cdef string_view word, digits = string_view(b"0123456789")
        for row in range(self.starts.size() - 1):
            word = self.get_bytes(row)
            if not word.empty() and word[0] == c'-':
                word.remove_prefix(1)
            count += not word.empty() and word.find_first_not_of(digits, 0) >= word.size()
        return count

    def find_within_edits(self, word, int max_edits, Py_ssize_t max_count):
        """The first rows within a Damerau-Levenshtein distance, on bytes, ignoring ASCII case."""
        cdef bytes encoded = to_bytes(word)
        cdef string_view query = string_view(encoded, len(encoded))
        cdef uint32_t query_mask = compute_letter_mask(query)
        cdef size_t row
        for row in range(self.letter_masks.size(), self.starts.size() - 1):
            self.letter_masks.push_back(compute_letter_mask(self.get_bytes(row)))
        rows = []
        for row in range(self.letter_masks.size()):
            # An edit adds at most one letter and removes at most one.
            if has_at_most_bits(query_mask ^ self.letter_masks[row], 2 * max_edits):
                if is_within(query, self.get_bytes(row), max_edits):
                    rows.append(row)
                    if len(rows) == max_count:
                        break
        return rows

    def find_affixed(self, word, size_t max_count):
        """The rows that have `word` as whole segments, such as tea_NOUN but not steam for tea.

        A segment is a run of letters, digits or separators. Rows with fewer segments come first.
        """
        cdef vector[uint64_t] keys
        cdef uint64_t segment_count
        cdef size_t row, offset
        cdef string_view key
        for row in self.scan_pool(to_bytes(word), True):
            key, segment_count = self.get_bytes(row), 0
            for offset in range(key.size()):
                segment_count += is_segment_boundary(key, offset)
            keys.push_back(segment_count << 32 | row)
        max_count = min(max_count, keys.size())
        partial_sort(keys.begin(), keys.begin() + max_count, keys.end())
        return [<uint32_t>keys[row] for row in range(max_count)]

    def find_rows_containing(self, part):
        """The rows whose word contains `part`."""
        return self.scan_pool(to_bytes(part), False)

    def find_unwritable_row(self, bytes separators):
        """The first row whose word is empty or contains one of `separators`, or None."""
        cdef size_t row
        rows = [row for byte in separators for row in self.scan_pool(bytes([byte]), False)]
        rows += [row for row in range(self.starts.size() - 1) if self.starts[row] == self.starts[row + 1]]
        return min(rows, default=None)

    cdef int append(self, const char* word, size_t length) except -1:
        self.pool.append(word, length)
        self.starts.push_back(self.pool.size())
        return 0

    cdef Py_ssize_t find(self, word) except -2:
        """The first row of `word`, or -1."""
        if self.slots.empty():
            self.index()
        cdef bytes encoded = to_bytes(word)
        return self.slots[self.find_slot(string_view(encoded, len(encoded)))]

    cdef vector[size_t] scan_pool(self, bytes part, bint whole_segments) except *:
        """The rows that contain `part`, from one pass over the bytes of all words."""
        cdef vector[size_t] rows
        cdef const char* pool = self.pool.data()
        cdef const char* match
        cdef size_t size = len(part), position = 0, row = 0, offset
        cdef string_view word
        while size:
            match = <char*>memmem(pool + position, self.pool.size() - position, <char*>part, size)
            if not match:
                break
            position = match - pool + 1
            while self.starts[row + 1] < position:
                row += 1
            word, offset = self.get_bytes(row), position - 1 - self.starts[row]
            if offset + size > word.size():
                continue
            if not whole_segments or (
                is_segment_boundary(word, offset) and is_segment_boundary(word, offset + size)
            ):
                rows.push_back(row)
                position = self.starts[row + 1]
        return rows

    cdef str get_word(self, size_t row):
        cdef string_view word = self.get_bytes(row)
        return word.data()[:word.size()].decode("utf-8", "surrogateescape")

    cdef get_token(self, size_t row):
        """The word with its original type, str or int."""
        return parse_token(self.get_word(row)) if self.integers else self.get_word(row)

    cdef string_view get_bytes(self, size_t row) noexcept nogil:
        cdef size_t start = self.starts[row]
        return string_view(self.pool.data() + start, self.starts[row + 1] - start)

    cdef size_t find_slot(self, string_view word) noexcept nogil:
        """The slot of `word`, or else the free slot where it belongs."""
        cdef size_t mask = self.slots.size() - 1
        cdef size_t index = hash_word(word) & mask
        while self.slots[index] >= 0 and self.get_bytes(self.slots[index]).compare(word) != 0:
            index = (index + 1) & mask
        return index


def hash_ngrams(list words, int minn, int maxn, uint32_t bucket_count, bint signed_bytes):
    """(starts, buckets): the n-grams of word w hash to `buckets[starts[w]:starts[w + 1]]`.

    The words are UTF-8, and are split only between characters. The hash is 32-bit FNV-1a.
    With `signed_bytes`, a byte above 127 is sign-extended first, as in fastText.
    """
    cdef vector[uint32_t] hashes
    cdef bytes word
    cdef const uint8_t* text
    cdef Py_ssize_t index, start, stop, size
    cdef uint32_t state, mask = 0xFFFFFFFFU if signed_bytes else 0xFFU
    cdef int character_count
    cdef int64_t[::1] starts = np.zeros(len(words) + 1, np.int64)
    for index, word in enumerate(words):
        word = b"<" + word + b">"
        text, size = word, len(word)
        for start in range(size):
            if is_continuation_byte(text[start]):
                continue
            state, character_count = 2166136261U, 0
            for stop in range(start, size):
                state = (state ^ (<uint32_t><int8_t>text[stop] & mask)) * 16777619U
                if is_continuation_byte(text[stop + 1]):
                    continue
                character_count += 1
                # "<" or ">" alone is no n-gram.
                if character_count >= minn and 0 < stop and start < size - 1:
                    hashes.push_back(state % bucket_count)
                if character_count >= maxn:
                    break
        starts[index + 1] = hashes.size()

    cdef uint32_t[::1] buckets = np.empty(hashes.size() + 1, np.uint32)
    if hashes.size():  # or its data may be a null pointer
        memcpy(&buckets[0], hashes.data(), hashes.size() * sizeof(uint32_t))
    return np.asarray(starts), np.asarray(buckets)[: hashes.size()]


def find_bucket_rows(
    const uint32_t[::1] stored, const int64_t[::1] starts, const uint32_t[::1] buckets
):
    """Like the result of `hash_ngrams`, with each bucket's index in `stored`, which ascends.

    Buckets that `stored` lacks are left out.
    """
    result = np.zeros(starts.shape[0], np.int64), np.empty(buckets.shape[0], np.int64)
    cdef int64_t[::1] row_starts = result[0], rows = result[1]
    cdef Py_ssize_t word, i, row, span, count = 0, size = stored.shape[0]
    with nogil:
        for word in range(starts.shape[0] - 1 if size else 0):
            for i in range(starts[word], starts[word + 1]):
                # A full table needs no search. Any other gets a binary search without branches.
                row, span = 0, size
                if buckets[i] < size == stored[size - 1] + 1:
                    row, span = buckets[i], 1
                while span > 1:
                    row += span // 2 * (stored[row + span // 2] <= buckets[i])
                    span -= span // 2
                rows[count] = row
                count += stored[row] == buckets[i]
            row_starts[word + 1] = count
    return result[0], result[1][:count]


cdef spell_token(token):
    if PyUnicode_Check(token) or isinstance(token, bool):
        return token
    return str(int(token)) if isinstance(token, (int, np.integer)) else token


cdef inline bytes to_bytes(word):
    if not PyUnicode_Check(word):
        raise TypeError(f"a word must be a str, not {type(word).__name__}")
    return PyUnicode_AsEncodedString(word, NULL, "surrogateescape")  # NULL is UTF-8


cdef inline bint is_continuation_byte(uint8_t byte) noexcept:
    return byte & 0xC0 == 0x80


cdef inline bint is_segment_boundary(string_view word, size_t offset) noexcept:
    if offset == 0 or offset == word.size():
        return True
    return classify_character(word, offset - 1) != classify_character(word, offset)


cdef inline CharacterClass classify_character(string_view word, size_t offset) noexcept:
    while offset and is_continuation_byte(word[offset]):
        offset -= 1
    cdef uint8_t lead = word[offset]
    if lead >= 0x80:  # 0xE2 starts the punctuation and symbols, such as SentencePiece's U+2581
        return SEPARATOR if lead == 0xE2 else LETTER
    return LETTER if c'a' <= lead | 32 <= c'z' else DIGIT if c'0' <= lead <= c'9' else SEPARATOR


cdef uint32_t compute_letter_mask(string_view word) noexcept:
    cdef uint32_t bits = 0
    cdef size_t i
    for i in range(word.size()):
        bits |= 1U << (word[i] & 31)  # both cases of an ASCII letter have the same bit
    return bits


cdef inline bint has_at_most_bits(uint32_t bits, int count) noexcept:
    for _ in range(count):
        bits &= bits - 1
    return bits == 0


cdef inline bint is_same_letter(char one, char other) noexcept:
    return one == other or (one ^ other == 32 and c'a' <= one | 32 <= c'z')


cdef bint is_within(string_view one, string_view other, int edits) noexcept:
    while not one.empty() and not other.empty() and is_same_letter(one[0], other[0]):
        one.remove_prefix(1)
        other.remove_prefix(1)
    if one.empty() or other.empty():
        return one.size() + other.size() <= <size_t>edits
    if edits == 0:
        return False
    cdef bint is_transposed = (
        min(one.size(), other.size()) > 1
        and is_same_letter(one[0], other[1])
        and is_same_letter(one[1], other[0])
    )
    return (
        is_within(one.substr(1), other.substr(1), edits - 1)
        or is_within(one.substr(1), other, edits - 1)
        or is_within(one, other.substr(1), edits - 1)
        or (is_transposed and is_within(one.substr(2), other.substr(2), edits - 1))
    )
