"""Splits encoded text into segments, and a chunk's segments into sentences."""

import numpy as np

cimport cython

from w2v.training.kernel cimport AHEAD
from w2v.training.sampling cimport derive_seed, skip_random, subsample

from w2v.corpus.tokens import LINE_END, MARK_COUNT

cdef uint32_t PLAIN_LINE_END = LINE_END, FIRST_WORD = MARK_COUNT


@cython.final
cdef class ChunkSentences:
    """Unknown and subsampled words are removed before windows are formed.

    A line left with fewer than `min_length` words is removed too, and clears `has_next` before it.
    """

    def __init__(self, id_map, keep_thresholds, Py_ssize_t capacity, Py_ssize_t min_length=1):
        self.id_map, self.keep_thresholds, self.min_length = id_map, keep_thresholds, min_length
        self.words.resize(capacity + AHEAD)
        self.sentences.resize(capacity)

    cdef uint64_t read(self, const Chunk* chunk) noexcept nogil:
        """Fill `words` and `sentences`. Returns the seed for the chunk's other draws."""
        cdef Py_ssize_t k
        cdef uint64_t seed = 0
        self.n_words = self.n_sentences = 0
        for k in range(chunk.n_segments):
            seed = derive_seed(chunk.seed, chunk.segments[k].corpus_start)
            self.read_segment(chunk.ids, chunk.segments[k], seed)
        for k in range(AHEAD):
            self.words[self.n_words + k] = 0
        return seed

    cdef void read_segment(
        self, const uint32_t* ids, Segment segment, uint64_t seed
    ) noexcept nogil:
        cdef Py_ssize_t index, stop = self.n_words, length = segment.stop - segment.start
        cdef int32_t word
        cdef int32_t* sampled = &self.words[stop]
        ids += segment.start
        subsample(ids, length, &self.id_map[0], &self.keep_thresholds[0], &seed, sampled)
        self.seed = seed
        for index in range(length):
            word = self.words[stop] = sampled[index]
            stop += word > 0
            if word == 0:
                self.end_sentence(stop, ids[index] == PLAIN_LINE_END, segment.corpus_start + index)
                stop = self.n_words
        self.end_sentence(stop, False, segment.corpus_start + length - 1)

    cdef void end_sentence(
        self, Py_ssize_t stop, bint has_next, int64_t corpus_index
    ) noexcept nogil:
        if stop - self.n_words >= self.min_length:
            self.sentences[self.n_sentences] = Sentence(
                self.n_words, stop, has_next, self.seed, corpus_index
            )
            self.seed = skip_random(self.seed, stop - self.n_words)
            self.n_sentences += 1
            self.n_words = stop
        elif self.n_sentences:
            self.sentences[self.n_sentences - 1].has_next = False


def cut_segments(
    const uint32_t[:, ::1] blocks,
    const int64_t[::1] starts,
    Py_ssize_t margin,
    Py_ssize_t length,
    Py_ssize_t max_length,
):
    """Return a row per segment: start and stop in the flattened `blocks`, and corpus offset.

    Block k holds the ids from `starts[k] - margin` on, of a corpus of `length` ids. Both of its
    bounds move back to a line end if the margin has one. No segment exceeds `max_length`.
    """
    cdef Py_ssize_t width = blocks.shape[1], count = 0, k, start, stop, cut
    # Any two neighbouring segments together are longer than half of `max_length`.
    cdef int64_t[:, ::1] segments = np.empty(
        (len(starts) * (4 * width // max_length + 4), 3), np.int64
    )
    cdef const uint32_t* ids
    with nogil:
        for k in range(blocks.shape[0]):
            ids = &blocks[k, 0]
            start = find_last_cut(ids, 0, margin) if starts[k] else margin
            stop = margin + length - starts[k]
            if stop > width:
                stop = find_last_cut(ids, width - margin, width)
            while start < stop:
                cut = find_next_cut(ids, start, stop, max_length)
                segments[count, 0], segments[count, 1] = k * width + start, k * width + cut
                segments[count, 2] = starts[k] - margin + start
                start, count = cut, count + 1
    return np.asarray(segments)[:count]


cdef Py_ssize_t find_next_cut(
    const uint32_t* ids, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t max_length
) noexcept nogil:
    """Prefers segments of equal length, which balances the load of the workers."""
    cdef Py_ssize_t segments = (stop - start + max_length - 1) // max_length, cut
    if segments == 1:
        return stop
    cut = find_last_cut(ids, start, start + (stop - start + segments - 1) // segments)
    return cut if ids[cut - 1] < FIRST_WORD else find_last_cut(ids, start, start + max_length)


cdef Py_ssize_t find_last_cut(
    const uint32_t* ids, Py_ssize_t start, Py_ssize_t limit
) noexcept nogil:
    """The position after the last line end in `ids[start:limit]`, or else `limit`."""
    cdef Py_ssize_t stop
    for stop in range(limit, start, -1):
        if ids[stop - 1] < FIRST_WORD:
            return stop
    return limit
