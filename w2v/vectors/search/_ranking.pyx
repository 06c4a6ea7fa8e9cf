"""Converts queries to unit vectors, and their dot products with rows to a ranking."""

cimport cython
from libc.math cimport INFINITY, fabsf, powf
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy
from libcpp.algorithm cimport nth_element, sort
from libcpp.vector cimport vector

import numpy as np

from w2v.errors import SettingError

from w2v.vectors._geometry cimport add_scaled, compute_norm, invert_norm, scale_to_unit

cdef enum:
    STRIDE = 32  # scores compared at once with a query's floor

# A score and a row in one integer. A higher score is less, and so is an earlier row in a tie.
ctypedef uint64_t Match


@cython.final
cdef class Batch:
    """Query q has the vectors `terms[starts[q]:starts[q + 1]]`. Exclusions are stored likewise."""

    cdef readonly object query_vectors
    cdef vector[int64_t] starts, terms, excluded_starts, excluded
    cdef vector[float] weights
    cdef bint multiply
    cdef float epsilon

    def __init__(
        self, queries, source, bint multiply, float epsilon, excluded=(), resolve_term=None
    ):
        cdef dict row_indices = {}
        cdef list vectors = []
        self.multiply, self.epsilon = multiply, epsilon
        self.starts.push_back(0)
        self.excluded_starts.push_back(0)
        for query in queries:
            for term, weight in zip(query.terms, query.weights, strict=True):
                term = resolve_term(term) if resolve_term else term
                is_row = not isinstance(term, np.ndarray)
                index = row_indices.setdefault(term, len(vectors)) if is_row else len(vectors)
                if index == len(vectors):
                    vectors.append(source[term] if is_row else term)
                if is_row:
                    self.excluded.push_back(term)
                self.terms.push_back(index)
                self.weights.push_back(weight)
            for row in (*query.excluded, *excluded):
                self.excluded.push_back(row)
            self.starts.push_back(self.terms.size())
            self.excluded_starts.push_back(self.excluded.size())
        self.query_vectors = stack_unit_vectors(vectors, source.shape[1])
        if not multiply:
            self.normalize_sums()

    def __len__(self):
        return self.starts.size() - 1

    @property
    def excluded_count(self):
        return self.excluded.size()

    @property
    def is_single_cosine(self):
        """Whether it is one query, which ranks rows by their cosine with the only query vector."""
        return len(self) == 1 and not self.multiply

    def score_first_query(self, const float[:, ::1] products, const float[::1] scales):
        cdef Py_ssize_t count = scales.shape[0]
        result = np.empty(count * (1 + self.multiply), np.float32)
        cdef float[::1] scores = result
        if count:
            self.compute_scores(0, &products[0, 0], &scales[0], count, &scores[0])
        return result[:count]

    cdef normalize_sums(self):
        """Scale the weights to give the cosine with each sum. Use the sums if they are fewer."""
        cdef const float[:, ::1] vectors = self.query_vectors
        cdef Py_ssize_t count = len(self), size = vectors.shape[1], query, term
        cdef vector[float] scales
        result = np.zeros((count, size), np.float32)
        cdef float[:, ::1] sums = result
        for query in range(count):
            for term in range(self.starts[query], self.starts[query + 1]):
                add_scaled(&sums[query, 0], &vectors[self.terms[term], 0], self.weights[term], size)
            scales.push_back(invert_norm(compute_norm(&sums[query, 0], size)))
            for term in range(self.starts[query], self.starts[query + 1]):
                self.weights[term] *= scales[query]
        if count <= vectors.shape[0]:
            self.query_vectors, self.weights = result, scales
            for query in range(count):
                self.terms[query], self.starts[query + 1] = query, query + 1

    cdef void compute_scores(
        self, Py_ssize_t query, const float* dots, const float* scales, Py_ssize_t count,
        float* scores,
    ) noexcept nogil:
        """Write `count` scores. 3CosMul uses the next `count` floats as scratch space."""
        if self.multiply:
            self.multiply_cosines(query, dots, scales, count, scores)
        else:
            self.add_cosines(query, dots, scales, count, scores)

    cdef void add_cosines(
        self, Py_ssize_t query, const float* dots, const float* scales, Py_ssize_t count,
        float* scores,
    ) noexcept nogil:
        cdef Py_ssize_t first = self.starts[query], term, i
        cdef const float* products = dots + self.terms[first] * count
        cdef float weight = self.weights[first]
        for i in range(count):
            scores[i] = weight * products[i]
        for term in range(first + 1, self.starts[query + 1]):
            add_scaled(scores, dots + self.terms[term] * count, self.weights[term], count)
        for i in range(count):
            scores[i] *= scales[i]

    cdef void multiply_cosines(
        self, Py_ssize_t query, const float* dots, const float* scales, Py_ssize_t count,
        float* scores,
    ) noexcept nogil:
        """3CosMul, with cosines shifted into 0 to 1 and weights as powers."""
        cdef float* divisors = scores + count
        cdef float* factors
        cdef const float* products
        cdef float power, half = 0.5, epsilon = self.epsilon
        cdef Py_ssize_t term, i
        for i in range(2 * count):
            scores[i] = 1
        for term in range(self.starts[query], self.starts[query + 1]):
            products = dots + self.terms[term] * count
            factors = scores if self.weights[term] > 0 else divisors
            power = fabsf(self.weights[term])
            if power == 1:
                for i in range(count):
                    factors[i] *= half + half * products[i] * scales[i]
            else:
                for i in range(count):
                    factors[i] *= powf(fabsf(half + half * products[i] * scales[i]), power)
        for i in range(count):
            scores[i] /= divisors[i] + epsilon

    cdef bint is_excluded(self, Py_ssize_t query, int64_t row) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.excluded_starts[query], self.excluded_starts[query + 1]):
            if self.excluded[i] == row:
                return True
        return False


@cython.final
cdef class Ranking:
    """One thread's best rows for each query of a batch. Add rows in ascending order."""

    cdef Batch batch
    cdef size_t top
    # For each query, its `top` matches among others, and a score that further ones must beat.
    cdef vector[vector[Match]] matches
    cdef vector[float] floors

    def __init__(self, Batch batch not None, size_t top):
        self.batch, self.top = batch, top
        self.matches.resize(len(batch))
        self.floors.assign(len(batch), -INFINITY)

    def add_rows(self, const float[:, ::1] products, const float[::1] scales, rows):
        """Rank `rows`, from their dot products with each query vector and their inverse norms."""
        cdef Py_ssize_t count = scales.shape[0], query
        cdef bint are_adjacent = isinstance(rows, slice)
        cdef const int64_t[::1] indices = None if are_adjacent else rows
        cdef const int64_t* index_data = <const int64_t*>NULL if are_adjacent else &indices[0]
        cdef int64_t first = rows.start if are_adjacent else 0
        cdef vector[float] scratch = vector[float](2 * count)
        cdef float* scores = scratch.data()
        with nogil:
            for query in range(<Py_ssize_t>self.matches.size()):
                self.batch.compute_scores(query, &products[0, 0], &scales[0], count, scores)
                self.add_matches(query, scores, count, first, index_data)

    def merge(self, Ranking other not None):
        cdef size_t query
        for query in range(self.matches.size()):
            for match in other.matches[query]:
                self.matches[query].push_back(match)

    def write(self, int64_t[:, ::1] rows, float[:, ::1] scores):
        """Write a line for each query, best first."""
        cdef size_t query, rank
        cdef vector[Match]* matches
        for query in range(self.matches.size()):
            matches = &self.matches[query]
            if matches.size() > self.top:
                self.prune(query)
            sort(matches.begin(), matches.end())
            for rank in range(matches.size()):
                match = matches[0][rank]
                rows[query, rank], scores[query, rank] = get_row(match), get_score(match)
            for rank in range(matches.size(), self.top):
                rows[query, rank], scores[query, rank] = -1, -INFINITY

    cdef int add_matches(
        self, Py_ssize_t query, const float* scores, Py_ssize_t count, int64_t first,
        const int64_t* indices,
    ) except -1 nogil:
        cdef const float* floor = &self.floors[query]
        cdef Py_ssize_t start = 0, i
        cdef int64_t row
        while start < count:
            if start + STRIDE > count or has_score_above(scores + start, floor[0]):
                for i in range(start, min(start + STRIDE, count)):
                    row = indices[i] if indices else first + i
                    if scores[i] > floor[0] and not self.batch.is_excluded(query, row):
                        self.matches[query].push_back(pack_match(scores[i], row))
                        if self.matches[query].size() == 2 * self.top:
                            self.prune(query)
            start += STRIDE
        return 0

    cdef int prune(self, Py_ssize_t query) except -1 nogil:
        cdef vector[Match]* matches = &self.matches[query]
        nth_element(matches.begin(), matches.begin() + (self.top - 1), matches.end())
        matches.resize(self.top)
        self.floors[query] = get_score(matches.back())
        return 0


cdef stack_unit_vectors(list vectors, Py_ssize_t size):
    result = np.empty((len(vectors), size), np.float32)
    cdef float[:, ::1] units = result
    cdef Py_ssize_t index
    for index, values in enumerate(vectors):
        if values.size != size:
            raise SettingError(f"the vector has {values.size} values, not {size}")
        result[index] = values
        scale_to_unit(&units[index, 0], &units[index, 0], size)
    return result


cdef inline Match pack_match(float score, int64_t row) noexcept nogil:
    cdef uint32_t bits = 0  # for -0.0 too
    if score != 0:
        memcpy(&bits, &score, sizeof(bits))
    return <Match>reverse_order(bits) << 32 | row


cdef inline int64_t get_row(Match match) noexcept nogil:
    return <uint32_t>match


cdef inline float get_score(Match match) noexcept nogil:
    cdef uint32_t bits = reverse_order(match >> 32)
    cdef float score
    memcpy(&score, &bits, sizeof(score))
    return score


cdef inline uint32_t reverse_order(uint32_t bits) noexcept nogil:
    """Map a float's bits to an integer that decreases as the float increases, and back."""
    return bits if bits >> 31 else bits ^ 0x7FFFFFFFU


cdef inline bint has_score_above(const float* scores, float floor) noexcept nogil:
    cdef int above = 0, i
    for i in range(STRIDE):
        above += scores[i] > floor
    return above
