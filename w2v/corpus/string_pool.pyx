"""A string pool: many words in one `bytes`, in order of id and each followed by a space.

A pool is also valid text, so a `WordTable` reads it as it reads a corpus.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

import numpy as np

from w2v.corpus.tokens import ESCAPE, to_text, unescape_token


cdef enum:
    SHORT_COPY = 16  # a copy of this fixed size is one instruction
    BLOCK_BYTES = 1 << 18
    ESCAPE_START = 0x10  # the first of the four bytes of an escaped separator
    # Scraped text often repeats a few times. A token that is punctuated as prose counts even then.
    MAX_PROSE_COUNT = 4
    MIN_LONG_TOKEN_BYTES = 15  # five Han characters

# The entries of `measure_tokens`. The first four are the kinds of token that are not words.
cdef enum:
    HAN_OR_KANA, SOUTHEAST_ASIAN, PARAGRAPH, UNSPACED, LONG_TOKENS, ALL_CHARACTERS, MEASURE_COUNT

MARKS_POOL = b"</s> \n "  # LINE_END and DOCUMENT_END, with which a WordTable's pool begins


def find_word_offsets(pool):
    """The offset of each word, followed by the size of the pool."""
    return np.append(0, np.flatnonzero(np.frombuffer(pool, np.uint8) == ord(" ")) + 1)


def select_words(pool, ids, starts=None):
    """A pool of the words with these ids. `starts` saves computing the pool's offsets again."""
    starts = find_word_offsets(pool) if starts is None else starts
    text = memoryview(bytearray(int(np.sum(starts[ids + 1] - starts[ids])) + SHORT_COPY))
    _, size = write_words(ids.astype(np.uint32), pool, starts, text, 0)
    return bytes(text[1 : size + 1])


def get_words(pool, ids):
    return decode_pool(select_words(pool, ids))


def decode_pool(pool):
    text = to_text(pool)
    words = text.split(" ")
    words.pop()
    return list(map(unescape_token, words)) if ESCAPE in text else words


def add_pool(table, pool):
    """Add the pool's words to the WordTable `table`, and return their ids there."""
    ids, offset = np.empty(pool.count(b" "), np.uint32), 0
    for block in split_pool(pool):
        block_ids = table.look_up(block)
        table.assign_ids(block, block_ids)
        ids[offset : offset + len(block_ids)] = block_ids
        offset += len(block_ids)
    return ids


def split_pool(pool):
    """The pool in blocks that end between words."""
    start = 0
    while start < len(pool):
        end = pool.find(b" ", start + BLOCK_BYTES) + 1 or len(pool)
        yield pool[start:end]
        start = end


def write_words(
    const uint32_t[::1] ids,
    const uint8_t[::1] pool,
    const int64_t[::1] starts,
    uint8_t[::1] text,
    uint32_t mark_count,
):
    """Write as many words as fit in `text`, each after a space. Returns the ids and bytes used.

    Ids below `mark_count` become line breaks. Each word is copied with the space that ends it in
    the pool, so the byte after those used is a space too.
    """
    cdef Py_ssize_t i = 0, size = 0, start, length
    with nogil:
        while i < ids.shape[0]:
            start = starts[ids[i]]
            length = starts[ids[i] + 1] - start
            if size + length + SHORT_COPY > text.shape[0]:
                break
            text[size] = c' '
            if ids[i] < mark_count:
                text[size], length = c'\n', 1
            elif length <= SHORT_COPY and start + SHORT_COPY <= pool.shape[0]:
                memcpy(&text[size + 1], &pool[start], SHORT_COPY)
            else:
                memcpy(&text[size + 1], &pool[start], length)
            size += length
            i += 1
    return i, size


def renumber(uint32_t[::1] ids, int32_t[::1] new_ids, int64_t[::1] counts, int32_t id_count):
    """Number words by first appearance, in place, and count them by their new ids.

    `new_ids` is -1 for a word that has not appeared. Returns the new `id_count`.
    """
    cdef Py_ssize_t i
    with nogil:
        for i in range(ids.shape[0]):
            if new_ids[ids[i]] < 0:
                new_ids[ids[i]] = id_count
                id_count += 1
            ids[i] = new_ids[ids[i]]
            counts[ids[i]] += 1
    return id_count


def measure_tokens(const uint8_t[::1] pool, const int64_t[::1] counts):
    """Totals for the text with these word counts, which MPI ranks can sum.

    They are the characters in each kind of token that is not a word, the number of such tokens,
    and the characters in all tokens.
    """
    result = np.zeros(MEASURE_COUNT, np.int64)
    cdef int64_t[::1] totals = result
    cdef Py_ssize_t word = 0, start = 0, i
    cdef int64_t character_count = 0
    cdef int kind
    with nogil:
        for i in range(pool.shape[0]):
            if pool[i] != c' ':
                character_count += pool[i] & 0xC0 != 0x80
                continue
            totals[<int> ALL_CHARACTERS] += character_count * counts[word]
            if counts[word] <= MAX_PROSE_COUNT and i - start >= MIN_LONG_TOKEN_BYTES:
                kind = classify_token(&pool[start], i - start, counts[word] > 1)
                if kind >= 0:
                    totals[kind] += character_count * counts[word]
                    totals[<int> LONG_TOKENS] += counts[word]
            word, start, character_count = word + 1, i + 1, 0
    return result


cdef int classify_token(const uint8_t* text, Py_ssize_t length, bint recurs) noexcept nogil:
    """The kind of a token that consists of many words, or -1 for a word or the name of an item."""
    cdef Py_ssize_t han_or_kana = 0, southeast_asian = 0, letters = 0, identifier_characters = 0
    cdef Py_ssize_t delimiters = 0, spaces = 0, lower_case_words = 0, i
    cdef bint is_punctuated = False
    cdef uint8_t byte
    cdef uint32_t code
    for i in range(length):
        byte = text[i]
        if byte & 0xF0 == 0xE0 and i + 2 < length:
            code = (byte & 0xF) << 12 | (text[i + 1] & 0x3F) << 6 | text[i + 2] & 0x3F
            han_or_kana += 0x3040 <= code <= 0x9FFF
            # Thai, Lao, Tibetan and Burmese, and Khmer
            southeast_asian += 0x0E00 <= code <= 0x109F or 0x1780 <= code <= 0x17FF
            # The full stops and commas of Chinese and Japanese, Tibetan, Burmese and Khmer
            is_punctuated |= code in (0x3001, 0x3002, 0xFF0C, 0x0F0D, 0x104A, 0x104B, 0x17D4)
        elif byte == ESCAPE_START and i + 4 < length:
            spaces += 1
            lower_case_words += text[i + 4] >= c'a'
        letters += c'a' <= byte | 32 <= c'z' or byte >= 0xC0
        identifier_characters += c'0' <= byte <= c'9' or byte in b"/_-"
        delimiters += byte in b",;|"
    is_punctuated |= spaces > 0 and text[length - 1] in b".!?"
    if recurs and not is_punctuated:
        return -1
    # The name of a product is short or in title case, and rarely ends as a sentence does.
    if 3 * lower_case_words + spaces >= (20 if is_punctuated else 40):
        return PARAGRAPH
    # Nearly all words have fewer characters than these limits, and nearly all clauses have more.
    if han_or_kana >= 5:
        return HAN_OR_KANA
    if southeast_asian >= 12:
        return SOUTHEAST_ASIAN
    # URLs and hashes are long too, but have a digit or a slash every few letters.
    if not spaces and (letters - 8 * identifier_characters >= 40 or delimiters >= 4):
        return UNSPACED
    return -1
