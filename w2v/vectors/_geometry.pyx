# cython: show_performance_hints=False
"""Norms, cosines and sums of rows. In float64, finite values have a finite norm."""

from libc.stdint cimport int64_t, uint32_t

import numpy as np


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void*) noexcept nogil

cdef enum:
    LINE_FLOATS = 16  # in a cache line
    ROWS_AHEAD = 4  # the prefetch distance


def invert_norms(const double[::1] norms):
    """The factors that scale rows to norm 1. A zero row gets 0, so its cosines are 0 and not NaN."""
    result = np.empty(norms.shape[0], np.float32)
    cdef float[::1] scales = result
    cdef Py_ssize_t row
    for row in range(norms.shape[0]):
        scales[row] = invert_norm(norms[row])
    return result


def normalize_rows(Rows vectors):
    cdef Py_ssize_t size = vectors.shape[1], row
    result = np.empty((vectors.shape[0], size), np.float32)
    cdef float[:, ::1] units = result
    with nogil:
        for row in range(vectors.shape[0]):
            scale_to_unit(&vectors[row, 0], &units[row, 0], size)
    return result


def compute_row_cosines(Rows first, Rows second):
    """The cosine of each row with the same row of the other matrix. Equal rows give exactly 1."""
    cdef Py_ssize_t size = first.shape[1], row
    if first.shape[0] != second.shape[0] or size != second.shape[1]:
        raise ValueError("the matrices differ in shape")
    result = np.empty(first.shape[0], np.float32)
    cdef float[::1] cosines = result
    cdef double scale
    with nogil:
        for row in range(first.shape[0]):
            scale = compute_norm(&first[row, 0], size) * compute_norm(&second[row, 0], size)
            cosines[row] = compute_dot(&first[row, 0], &second[row, 0], size) / scale if scale else 0
    return result


def compute_weighted_sums(
    const float[:, :] vectors,
    const int64_t[::1] starts,
    const int64_t[::1] rows,
    const float[::1] weights,
):
    """Sum i is of the `rows` from `starts[i]` up to `starts[i + 1]`, each times its weight."""
    result = np.zeros((starts.shape[0] - 1, vectors.shape[1]), np.float32)
    cdef float[:, ::1] sums = result
    cdef Py_ssize_t i, term, line
    with nogil:
        for i in range(sums.shape[0]):
            for term in range(starts[i], starts[i + 1]):
                for line in range(0, sums.shape[1], 16):
                    prefetch(&vectors[rows[min(term + ROWS_AHEAD, rows.shape[0] - 1)], line])
                add_scaled(&sums[i, 0], &vectors[rows[term], 0], weights[term], sums.shape[1])
    return result


def add_to_rows(
    float[:, ::1] sums,
    const uint32_t[:] targets,
    const float[:, ::1] vectors,
    const int64_t[::1] rows,
):
    """`sums[targets] += vectors[rows]`, where a target may repeat."""
    cdef Py_ssize_t terms = targets.shape[0], size = sums.shape[1], term, line
    with nogil:
        for term in range(terms):
            for line in range(0, size, 16):
                prefetch(&sums[targets[min(term + 2, terms - 1)], line])
            add_scaled(&sums[targets[term], 0], &vectors[rows[term], 0], 1, size)
