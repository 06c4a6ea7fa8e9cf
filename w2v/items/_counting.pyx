"""Counts the co-occurrences of a range of items exactly, selects the strongest, and ranks by them."""

from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport nth_element, sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

cdef double TIE_TOLERANCE = 2e-7  # relative, for the rounding of float32 counts


def gather_windows(sessions, Py_ssize_t first, int64_t[::1] cursors, int32_t[:, :, ::1] windows):
    """Write a window for each occurrence of item `first + k` at `cursors[k]`, and advance that.

    `window[d - 1]` is the item d positions later and the one d positions earlier, or else -1.
    """
    cdef const int32_t[::1] items = sessions.items
    cdef const int64_t[::1] offsets = sessions.offsets
    cdef Py_ssize_t session, start, stop, i, k, d
    with nogil:
        for session in range(offsets.shape[0] - 1):
            start, stop = offsets[session], offsets[session + 1]
            for i in range(start, stop):
                k = items[i] - first
                if 0 <= k < cursors.shape[0]:
                    for d in range(1, windows.shape[1] + 1):
                        windows[cursors[k], d - 1, 0] = items[i + d] if i + d < stop else -1
                        windows[cursors[k], d - 1, 1] = items[i - d] if i - d >= start else -1
                    cursors[k] += 1


def select_strongest(
    const int32_t[:, :, ::1] windows, const int64_t[::1] starts, Py_ssize_t first, base,
    Py_ssize_t max_neighbors, double backward_weight,
):
    """Add the windows `starts[k]:starts[k + 1]` to the counts of item `first + k` in `base`.

    Returns the number of neighbours that each item keeps, the neighbours and their counts.
    """
    cdef const int64_t[::1] base_offsets = base.offsets
    cdef const int32_t[::1] base_neighbors = base.neighbors
    cdef const float[:, ::1] base_counts = base.counts
    cdef Py_ssize_t item_count = starts.shape[0] - 1, size = 0, k, i, d, side, neighbor
    capacity = min(item_count * max_neighbors, windows.size + base_neighbors.shape[0])
    result = (
        np.empty(item_count, np.int64),
        np.empty(capacity, np.int32),
        np.empty((capacity, 2), np.float32),
    )
    cdef int64_t[::1] lengths = result[0]
    cdef int32_t[::1] neighbors = result[1]
    cdef float[:, ::1] counts = result[2]
    cdef double[:, ::1] sums = np.zeros((base_offsets.shape[0] - 1, 2))
    cdef vector[pair[double, int32_t]] found  # the negated strength, and the neighbour
    with nogil:
        for k in range(item_count):
            found.clear()
            for i in range(base_offsets[first + k], base_offsets[first + k + 1]):
                neighbor = base_neighbors[i]
                found.push_back(pair[double, int32_t](0, neighbor))
                sums[neighbor, 0], sums[neighbor, 1] = base_counts[i, 0], base_counts[i, 1]
            for i in range(starts[k], starts[k + 1]):
                for d in range(windows.shape[1]):
                    for side in range(2):
                        neighbor = windows[i, d, side]
                        if neighbor >= 0 and neighbor != first + k:
                            if sums[neighbor, 0] + sums[neighbor, 1] == 0:
                                found.push_back(pair[double, int32_t](0, neighbor))
                            sums[neighbor, side] += 1.0 / (d + 1)
            for i in range(<Py_ssize_t>found.size()):
                neighbor = found[i].second
                found[i].first = -sums[neighbor, 0] - backward_weight * sums[neighbor, 1]
            lengths[k] = min(max_neighbors, <Py_ssize_t>found.size())
            nth_element(found.begin(), found.begin() + lengths[k], found.end())
            sort(found.begin(), found.begin() + lengths[k])
            for i in range(<Py_ssize_t>found.size()):
                neighbor = found[i].second
                if i < lengths[k]:
                    neighbors[size] = neighbor
                    counts[size, 0], counts[size, 1] = sums[neighbor, 0], sums[neighbor, 1]
                    size += 1
                sums[neighbor, 0] = sums[neighbor, 1] = 0
    return result[0], result[1][:size], result[2][:size]


def rank_answers(
    sessions, const int32_t[::1] answers, table, const double[::1] strengths,
    const int64_t[::1] tie_ranks,
):
    """Each answer's rank from 0 among all items but its session's last, or -1 if it scores 0.

    An item's score is the sum of its `strengths` with the session's items, times 0.5 ** their age.
    """
    cdef const int32_t[::1] items = sessions.items, neighbors = table.neighbors
    cdef const int64_t[::1] offsets = sessions.offsets, pair_offsets = table.offsets
    cdef Py_ssize_t session, position, i, item, answer
    cdef double weight, low, high, score
    result = np.empty(answers.shape[0], np.int64)
    cdef int64_t[::1] ranks = result
    cdef int64_t rank
    cdef double[::1] scores = np.zeros(tie_ranks.shape[0])
    with nogil:
        for session in range(answers.shape[0]):
            answer, weight = answers[session], 1
            for position in reversed(range(offsets[session], offsets[session + 1])):
                for i in range(pair_offsets[items[position]], pair_offsets[items[position] + 1]):
                    scores[neighbors[i]] += weight * strengths[i]
                weight *= 0.5
            scores[items[offsets[session + 1] - 1]], rank = 0, 0
            low, high = scores[answer] * (1 - TIE_TOLERANCE), scores[answer] * (1 + TIE_TOLERANCE)
            for position in range(offsets[session], offsets[session + 1]):
                for i in range(pair_offsets[items[position]], pair_offsets[items[position] + 1]):
                    item = neighbors[i]
                    score, scores[item] = scores[item], 0  # so that an item counts once
                    rank += (score > high) | (score >= low) & (tie_ranks[item] < tie_ranks[answer])
            ranks[session] = rank if low > 0 else -1
    return result
