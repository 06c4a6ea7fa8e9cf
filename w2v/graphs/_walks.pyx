"""A graph as sorted adjacency lists, and its random walks.

A second-order step (node2vec) uses rejection sampling, so it needs no table for each edge. Each
walk has a random generator of its own, so no result depends on the threads.
"""

from libc.stdint cimport UINT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport sort, unique

cimport cython

from w2v.training.sampling cimport derive_seed, get_random, next_random, scale_to_range

import numpy as np


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


cdef enum:
    LANES = 32  # walks that advance together, so that their cache misses overlap
    PREFETCH_DISTANCE = 32  # tokens
    MIN_TRIALS = 16
    SHORT_COPY = 16  # a copy of this fixed size is one instruction


cdef struct Span:  # of a node's arcs
    int64_t start
    int64_t end

# `value` is first the upper half of the weight's float64, which keeps its range and 6 digits.
# `finish_nodes` makes it the cumulative probability, in units of 1 / UINT32_MAX.
cdef struct WeightedArc:
    uint32_t target
    uint32_t value

cdef struct Biases:
    double back  # 1 / p, for the previous node. Its neighbors have 1.
    double outward  # 1 / q, for all other nodes


cdef inline uint32_t pack_weight(double weight) noexcept nogil:
    cdef uint64_t bits
    memcpy(&bits, &weight, 8)
    return bits >> 32 & 0x7FFFFFFF  # -0.0 has a sign bit


cdef inline double unpack_weight(uint32_t value) noexcept nogil:
    cdef uint64_t bits = <uint64_t>value << 32
    cdef double weight
    memcpy(&weight, &bits, 8)
    return weight


cdef inline bint has_lower_target(const WeightedArc& a, const WeightedArc& b) noexcept nogil:
    return a.target < b.target


cdef inline double draw_uniform(uint64_t* state) noexcept nogil:
    return <int64_t>(next_random(state) >> 11) / 9007199254740992.0


cdef int64_t accumulate_weights(WeightedArc* arcs, int64_t count) noexcept nogil:
    """Sort a node's arcs, merge those with one target, and return how many remain."""
    cdef int64_t index, merged_count = 0
    cdef uint32_t largest = 0
    cdef double total = 0, cumulative = 0
    sort(arcs, arcs + count, has_lower_target)
    for index in range(count):
        largest = max(largest, arcs[index].value)
    for index in range(count):
        total += unpack_weight(arcs[index].value) / unpack_weight(largest)
    for index in range(count):
        cumulative += unpack_weight(arcs[index].value) / unpack_weight(largest)
        if index + 1 == count or arcs[index + 1].target != arcs[index].target:
            arcs[merged_count].target = arcs[index].target
            arcs[merged_count].value = <uint32_t>(cumulative / total * UINT32_MAX + 0.5)
            merged_count += 1
    return merged_count


@cython.final
cdef class Graph:
    """Call `add_edges` with every edge, then `finish_nodes` on every node, then `walk`.

    `capacities` has the number of arcs that may be added to each node.
    """

    cdef:
        object memory
        Span* spans
        uint32_t* arcs  # targets, or WeightedArcs
        int stride
        bint is_weighted, is_directed

    def __init__(self, capacities, bint is_weighted, bint is_directed):
        self.is_weighted, self.is_directed, self.stride = is_weighted, is_directed, 1 + is_weighted
        spans = np.empty((len(capacities), 2), np.int64)
        spans[:, 0] = spans[:, 1] = np.cumsum(capacities) - capacities
        cdef int64_t[:, ::1] span_view = spans
        cdef uint32_t[::1] arcs = np.empty(self.stride * (capacities.sum() + 1), np.uint32)
        self.memory, self.spans, self.arcs = (spans, arcs), <Span*>&span_view[0, 0], &arcs[0]

    def add_edges(self, const uint32_t[::1] nodes, const double[::1] weights):
        """`nodes` has the source and target of each edge in turn. Weights of 0 add no arc."""
        cdef Py_ssize_t index, last = nodes.shape[0] - 1, step = 1 + self.is_directed
        cdef uint32_t value = 1
        cdef uint32_t* arc
        cdef Span* span
        with nogil:
            for index from 0 <= index <= last by step:
                prefetch(self.spans + nodes[min(index + 2 * PREFETCH_DISTANCE, last)])
                span = self.spans + nodes[min(index + PREFETCH_DISTANCE, last)]
                prefetch(self.arcs + self.stride * span.end)
                if self.is_weighted:
                    value = pack_weight(weights[index // 2])
                if value == 0 or index & 1 and nodes[index] == nodes[index - 1]:
                    continue  # a self-loop is one arc
                span = self.spans + nodes[index]
                arc = self.arcs + self.stride * span.end
                arc[self.stride - 1] = value
                arc[0] = nodes[index ^ 1]
                span.end += 1

    def finish_nodes(self, Py_ssize_t start, Py_ssize_t stop):
        """Sort the arcs of these nodes and merge repeated ones. Threads may take disjoint ranges."""
        cdef Py_ssize_t node
        cdef Span* span
        with nogil:
            for node in range(start, stop):
                span = self.spans + node
                if self.is_weighted:
                    span.end = span.start + accumulate_weights(
                        <WeightedArc*>self.arcs + span.start, span.end - span.start
                    )
                else:
                    sort(self.arcs + span.start, self.arcs + span.end)
                    span.end = unique(self.arcs + span.start, self.arcs + span.end) - self.arcs

    cdef inline int64_t search_arcs(self, Span span, int field, uint32_t key) noexcept nogil:
        """The first arc whose target (`field` 0) or value (1) is `key` or more, else the last."""
        cdef int64_t arc = span.start, count = span.end - span.start, half
        while count > 1:
            half = count >> 1
            arc += half & -<int64_t>(self.arcs[self.stride * (arc + half - 1) + field] < key)
            count -= half
        return arc

    cdef inline uint32_t get_target(self, int64_t arc) noexcept nogil:
        return self.arcs[self.stride * arc]

    cdef inline double get_probability(self, Span span, int64_t arc) noexcept nogil:
        if not self.is_weighted:
            return 1.0 / (span.end - span.start)
        cdef uint32_t lower = self.arcs[2 * arc - 1] if arc > span.start else 0
        return <double>(self.arcs[2 * arc + 1] - lower) / UINT32_MAX

    cdef inline uint32_t draw_neighbor(self, Span span, uint64_t* state) noexcept nogil:
        cdef uint32_t bits = next_random(state) >> 32
        if self.is_weighted:
            return self.get_target(self.search_arcs(span, 1, max(bits, 1U)))
        return self.arcs[span.start + scale_to_range(bits, span.end - span.start)]

    cdef inline double get_bias(
        self, uint32_t previous, uint32_t node, Biases biases
    ) noexcept nogil:
        if node == previous:
            return biases.back
        if self.get_target(self.search_arcs(self.spans[previous], 0, node)) == node:
            return 1
        return biases.outward

    cdef inline uint32_t draw_biased(
        self, uint32_t previous, Span span, Biases biases, uint64_t* state
    ) noexcept nogil:
        """Draw a neighbor with a probability proportional to its weight times its bias."""
        cdef double floor = min(1.0, biases.outward), ceiling = max(1.0, biases.outward)
        cdef double height, excess = 0, total = 0
        cdef int64_t arc, _trial
        cdef uint32_t node = previous
        # The bias of the previous node above `ceiling` is a region of its own, so that a small
        # p causes no rejections.
        if biases.back > ceiling:
            if not (self.is_weighted or self.is_directed):
                excess = (biases.back - ceiling) / (span.end - span.start)
            else:
                arc = self.search_arcs(span, 0, previous)
                if self.get_target(arc) == previous:
                    excess = (biases.back - ceiling) * self.get_probability(span, arc)
        for _trial in range(MIN_TRIALS + span.end - span.start):
            node = self.draw_neighbor(span, state)
            height = draw_uniform(state) * (ceiling + excess)
            if height >= ceiling:
                return previous
            if height < floor and node != previous:
                return node
            if height < self.get_bias(previous, node, biases):
                return node
        # Extreme biases reject nearly every trial. One pass draws from the same distribution.
        for arc in range(span.start, span.end):
            height = self.get_bias(previous, self.get_target(arc), biases)
            height *= self.get_probability(span, arc)
            total += height
            if draw_uniform(state) * total < height:
                node = self.get_target(arc)
        return node

    def walk(
        self,
        const uint32_t[::1] starts,
        Py_ssize_t length,
        double p,
        double q,
        uint64_t seed,
        uint64_t first_index,
    ):
        """A row for the walk from each of `starts`, and the number of nodes in each row.

        `first_index` is the index of the first among all the walks of `seed`.
        """
        cdef Py_ssize_t count = starts.shape[0], first, row, step, lane, lane_count
        result = np.zeros((count, length), np.uint32), np.ones(count, np.uint32)
        cdef uint32_t[:, ::1] walks = result[0]
        cdef uint32_t[::1] lengths = result[1]
        cdef Biases biases = Biases(1 / p, 1 / q)
        cdef bint is_biased = p != 1 or q != 1
        cdef uint64_t[LANES] states
        cdef Span[LANES] spans
        cdef uint32_t node, offset
        with nogil:
            for first from 0 <= first < count by LANES:
                lane_count = min(<Py_ssize_t>LANES, count - first)
                for lane in range(lane_count):
                    states[lane] = derive_seed(seed, first_index + first + lane)
                    walks[first + lane, 0] = starts[first + lane]
                for step in range(1, length):
                    for lane in range(lane_count):
                        row = first + lane
                        spans[lane] = self.spans[walks[row, lengths[row] - 1]]
                        offset = scale_to_range(  # of the first draw, or near it if arcs are weighted
                            get_random(states[lane], 0) >> 32, spans[lane].end - spans[lane].start
                        )
                        prefetch(self.arcs + self.stride * (spans[lane].start + offset))
                    for lane in range(lane_count):
                        row = first + lane
                        if spans[lane].start == spans[lane].end:
                            continue
                        if is_biased and step > 1:
                            node = walks[row, step - 2]
                            node = self.draw_biased(node, spans[lane], biases, &states[lane])
                        else:
                            node = self.draw_neighbor(spans[lane], &states[lane])
                        walks[row, step], lengths[row] = node, step + 1
                        prefetch(self.spans + node)
        return result


def shuffle_nodes(uint32_t[::1] nodes, uint64_t seed, uint64_t round_index):
    """Shuffle in place. The result depends on no library's version."""
    cdef uint64_t state = derive_seed(seed, ~round_index)
    cdef Py_ssize_t index, other
    with nogil:
        for index in range(1, nodes.shape[0]):
            other = scale_to_range(next_random(&state) >> 32, index + 1)
            nodes[index], nodes[other] = nodes[other], nodes[index]


def format_walks(
    const uint32_t[:, ::1] walks,
    const uint32_t[::1] lengths,
    const uint8_t[::1] pool,
    const int64_t[::1] offsets,
    bytes prefix,
    bytes suffix,
    Py_ssize_t separator_length,
):
    """A line for each walk. Each name in `pool` ends with the separator, which `suffix` replaces."""
    cdef const char* prefix_text = prefix
    cdef const char* suffix_text = suffix
    cdef Py_ssize_t prefix_length = len(prefix), suffix_length = len(suffix), row, step, start, size
    cdef Py_ssize_t total = walks.shape[0] * (prefix_length + suffix_length)
    with nogil:
        for row in range(walks.shape[0]):
            for step in range(lengths[row]):
                total += offsets[walks[row, step] + 1] - offsets[walks[row, step]]
    text = np.empty(total + SHORT_COPY, np.uint8)
    cdef uint8_t[::1] view = text
    cdef uint8_t* output = &view[0]
    with nogil:
        for row in range(walks.shape[0]):
            memcpy(output, prefix_text, prefix_length)
            output += prefix_length
            for step in range(lengths[row]):
                start = offsets[walks[row, step]]
                size = offsets[walks[row, step] + 1] - start
                if size <= SHORT_COPY and start + SHORT_COPY <= pool.shape[0]:
                    memcpy(output, &pool[start], SHORT_COPY)
                else:
                    memcpy(output, &pool[start], size)
                output += size
            memcpy(output - separator_length, suffix_text, suffix_length)
            output += suffix_length - separator_length
    return text[: output - &view[0]].data
