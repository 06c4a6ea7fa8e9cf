"""Viterbi decoding whose only transition constraint is BIO's: I follows B or I of its label."""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t


def decode_tags(const float[:, ::1] scores, const int64_t[::1] lengths):
    """A tag for each row of `scores`, whose columns are O, then B and I of each label.

    The rows are the tokens of sentences with these `lengths`. Adding a number to a whole row
    changes nothing, so the scores need no softmax.
    """
    if scores.shape[1] % 2 == 0 or np.sum(lengths) != scores.shape[0]:
        raise ValueError("expected a row for each token and an odd number of tags")
    cdef Py_ssize_t sentence, length, start = 0, max_length = np.max(lengths, initial=0)
    result = np.empty(scores.shape[0], np.int32)
    cdef int32_t[::1] tags = result
    cdef double[::1] totals = np.empty(scores.shape[1])
    cdef uint8_t[:, ::1] follows_inside = np.empty((max_length, scores.shape[1] // 2), np.uint8)
    with nogil:
        for sentence in range(lengths.shape[0]):
            length = lengths[sentence]
            if length:
                _run_forward(scores[start:start + length], totals, follows_inside, &tags[start])
                _backtrack(length, follows_inside, &tags[start])
            start += length
    return result


cdef void _run_forward(
    const float[:, ::1] scores, double[::1] totals,
    uint8_t[:, ::1] follows_inside, int32_t* best_tags,
) noexcept nogil:
    """Record the last tag of the best path to each token, and the back pointer of each I.

    O and B may follow anything, so they extend the best path. A step is linear in the tag count.
    """
    cdef Py_ssize_t token, label, begin, inside, tag, best_tag
    cdef double best = 0
    totals[:] = -INFINITY
    for token in range(scores.shape[0]):
        totals[0] = best + scores[token, 0]
        for label in range(follows_inside.shape[1]):
            begin, inside = 2 * label + 1, 2 * label + 2
            follows_inside[token, label] = totals[inside] > totals[begin]
            totals[inside] = max(totals[inside], totals[begin]) + scores[token, inside]
            totals[begin] = best + scores[token, begin]
        best_tag = 0
        for tag in range(1, totals.shape[0]):
            if totals[tag] > totals[best_tag]:
                best_tag = tag
        best_tags[token], best = best_tag, totals[best_tag]


cdef void _backtrack(
    Py_ssize_t length, const uint8_t[:, ::1] follows_inside, int32_t* tags
) noexcept nogil:
    """Replace the forward pass's `best_tags` with the best path, which differs only before an I."""
    cdef Py_ssize_t token
    cdef int32_t tag
    for token in range(length - 1, 0, -1):
        tag = tags[token]
        if tag and tag % 2 == 0:
            tags[token - 1] = tag if follows_inside[token, tag // 2 - 1] else tag - 1
