"""The ranker's features that depend on the session, and the selection of the best items."""

cimport cython
from libc.math cimport INFINITY, log1pf, sqrtf
from libc.stdint cimport int32_t, int64_t
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

import numpy as np

from w2v.vectors._geometry cimport add_scaled

cdef enum:
    DECAYS = 3  # the last item alone, weights 0.5 ** age, and weights 0.9 ** age that sum to 1
    MAX_AGE = 50  # older items count only as seen
    PAIR_FEATURES = 3
    SEEN = DECAYS * PAIR_FEATURES  # the first column of the features of a seen item
    SPARSE_FEATURES = SEEN + 4
    STRIDE = 32  # scores compared at once with a session's floor

ctypedef pair[float, int32_t] Match  # the negated score and the item, so that the best is least


cdef void compute_decays(Py_ssize_t length, float* weights) noexcept nogil:
    """Write DECAYS weights for each age below `length`."""
    cdef float fast = 1, slow = 1, total = 0
    cdef Py_ssize_t age
    for age in range(length):
        weights[DECAYS * age], weights[DECAYS * age + 1] = age == 0, fast
        weights[DECAYS * age + 2] = slow
        total, fast, slow = total + slow, fast * 0.5, slow * 0.9
    for age in range(length):
        weights[DECAYS * age + 2] /= total


def sum_unit_vectors(sessions, const float[:, ::1] rows, const float[::1] scales):
    """For each session and each decay, the weighted sum of its items' unit vectors."""
    cdef const int32_t[::1] items = sessions.items
    cdef const int64_t[::1] offsets = sessions.offsets
    cdef Py_ssize_t size = rows.shape[1], session, length, age, decay, item
    cdef float weights[MAX_AGE * DECAYS]
    cdef float weight
    result = np.zeros((len(sessions), DECAYS, size), np.float32)
    cdef float[:, :, ::1] sums = result
    with nogil:
        for session in range(sums.shape[0]):
            length = min(offsets[session + 1] - offsets[session], <int64_t>MAX_AGE)
            compute_decays(length, weights)
            for age in range(length):
                item = items[offsets[session + 1] - 1 - age]
                for decay in range(DECAYS):
                    weight = weights[DECAYS * age + decay] * scales[item]
                    add_scaled(&sums[session, decay, 0], &rows[item, 0], weight, size)
    return result


cdef inline Py_ssize_t find_entry(
    int32_t item, int64_t* entries, int32_t* candidates, int64_t start, int64_t* stop
) noexcept nogil:
    """The index of `item` in `candidates[start:stop]`, to which it is appended if absent."""
    if entries[item] <= start:  # `entries` holds each item's latest index plus 1
        candidates[stop[0]] = item
        stop[0] += 1
        entries[item] = stop[0]
    return entries[item] - 1


def compute_sparse_features(
    sessions, const int64_t[::1] pair_offsets, const int32_t[::1] neighbors,
    const float[:, ::1] pair_features, const float[::1] repeat_rates,
    const int32_t[:, ::1] required,
):
    """The offsets, the items and the features of each session's candidates.

    These are its row of `required`, its own items from the last, and their neighbours. All other
    items have zeros for these features.
    """
    cdef const int32_t[::1] items = sessions.items
    cdef const int64_t[::1] offsets = sessions.offsets
    cdef Py_ssize_t session, length, age, decay, item, i, k, bound, capacity = 1
    cdef int64_t start, stop = 0
    cdef float weights[MAX_AGE * DECAYS]
    cdef float* row
    for session in range(required.shape[0]):
        length = offsets[session + 1] - offsets[session]
        bound = required.shape[1] + length
        for age in range(min(length, <Py_ssize_t>MAX_AGE)):
            item = items[offsets[session + 1] - 1 - age]
            bound += pair_offsets[item + 1] - pair_offsets[item]
        capacity += min(bound, repeat_rates.shape[0])
    result = (
        np.zeros(len(sessions) + 1, np.int64),
        np.empty(capacity, np.int32),
        np.zeros((capacity, SPARSE_FEATURES), np.float32),
    )
    cdef int64_t[::1] starts = result[0], entries = np.zeros(repeat_rates.shape[0], np.int64)
    cdef int32_t[::1] candidates = result[1]
    cdef float[:, ::1] features = result[2]
    with nogil:
        for session in range(required.shape[0]):
            start, length = stop, offsets[session + 1] - offsets[session]
            for i in range(required.shape[1]):
                find_entry(required[session, i], &entries[0], &candidates[0], start, &stop)
            for age in range(length):
                item = items[offsets[session + 1] - 1 - age]
                row = &features[find_entry(item, &entries[0], &candidates[0], start, &stop), SEEN]
                row[0], row[1] = 1, row[1] + 1
                row[2], row[3] = row[2] + 1.0 / (1 + age), repeat_rates[item]
            length = min(length, <Py_ssize_t>MAX_AGE)
            compute_decays(length, weights)
            for age in range(length):
                item = items[offsets[session + 1] - 1 - age]
                for i in range(pair_offsets[item], pair_offsets[item + 1]):
                    k = find_entry(neighbors[i], &entries[0], &candidates[0], start, &stop)
                    row = &features[k, 0]
                    for k in range(PAIR_FEATURES):
                        for decay in range(DECAYS):
                            row[DECAYS * k + decay] += (
                                weights[DECAYS * age + decay] * pair_features[i, k]
                            )
            for i in range(start, stop):
                for k in range(SEEN - DECAYS, SEEN):
                    features[i, k] = sqrtf(features[i, k])
                if features[i, SEEN]:
                    features[i, SEEN + 1] = log1pf(features[i, SEEN + 1])
            starts[session + 1] = stop
    return result[0], result[1][:stop], result[2][:stop]


@cython.final
cdef class TopItems:
    """The `top` best items of each session. Item i scores product * scales[i] + priors[i].

    Session s adds `bonuses[k]` to `candidates[k]`, for k in `starts[s]:starts[s + 1]`.
    """

    cdef size_t top
    cdef const float[::1] scales, priors, bonuses
    cdef const int64_t[::1] starts
    cdef const int32_t[::1] candidates
    cdef vector[priority_queue[Match]] heaps

    def __init__(self, size_t top, scales, priors, starts, candidates, bonuses):
        self.top, self.scales, self.priors = top, scales, priors
        self.starts, self.candidates, self.bonuses = starts, candidates, bonuses
        self.heaps.resize(len(starts) - 1)

    def add_block(self, const int64_t[::1] sessions, float[:, ::1] products, Py_ssize_t first):
        """Rank the items from `first` on, and overwrite `products`. Blocks must ascend.

        `products` has a row for each of `sessions`. Returns their floors: the score to exceed.
        """
        cdef Py_ssize_t count = products.shape[1], row, session, i, k
        result = np.empty(sessions.shape[0], np.float32)
        cdef float[::1] floors = result
        cdef const float* scales = &self.scales[first]
        cdef const float* priors = &self.priors[first]
        cdef float* scores
        with nogil:
            for row in range(sessions.shape[0]):
                session, scores = sessions[row], &products[row, 0]
                for i in range(count):
                    scores[i] = scores[i] * scales[i] + priors[i]
                for k in range(self.starts[session], self.starts[session + 1]):
                    i = self.candidates[k] - first
                    if <size_t>i < <size_t>count:
                        scores[i] += self.bonuses[k]
                self.add_scores(&self.heaps[session], scores, count, first)
                floors[row] = self.get_floor(&self.heaps[session])
        return result

    cdef float get_floor(self, priority_queue[Match]* heap) noexcept nogil:
        return -heap.top().first if heap.size() == self.top else -INFINITY

    cdef int add_scores(
        self, priority_queue[Match]* heap, const float* scores, Py_ssize_t count, Py_ssize_t first
    ) except -1 nogil:
        cdef float floor = self.get_floor(heap)
        cdef Py_ssize_t start = 0, i
        while start < count:
            if start + STRIDE > count or has_score_above(scores + start, floor):
                for i in range(start, min(start + STRIDE, count)):
                    if scores[i] > floor:
                        if heap.size() == self.top:
                            heap.pop()
                        heap.push(Match(-scores[i], first + i))
                        floor = self.get_floor(heap)
            start += STRIDE
        return 0

    def write(self, int64_t[:, ::1] rows, float[:, ::1] scores):
        """Move each session's matches to the start of its line, best first."""
        cdef size_t session, rank
        cdef priority_queue[Match]* heap
        for session in range(self.heaps.size()):
            heap = &self.heaps[session]
            while not heap.empty():
                rank = heap.size() - 1
                rows[session, rank], scores[session, rank] = heap.top().second, -heap.top().first
                heap.pop()


cdef inline bint has_score_above(const float* scores, float floor) noexcept nogil:
    cdef int above = 0, i
    for i in range(STRIDE):
        above += scores[i] > floor
    return above
