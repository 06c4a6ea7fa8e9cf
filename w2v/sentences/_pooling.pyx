"""Averages the rows of each sentence's words.

A sentence is always summed in the same order, so its vector is the same in any batch.
"""

from libc.math cimport logf
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

import numpy as np

from w2v.corpus import NEWLINE
from w2v.runtime.kernel cimport get_kernel_level


cdef extern from "pooling/pooling.h" nogil:
    ctypedef struct Term "w2v_term":
        const float* row
        float scale
    ctypedef struct Kernel "w2v_pooling_kernel":
        void (*sum_terms)(float*, const Term*, long, long, bint) noexcept nogil
    const Kernel* kernel_at(int level)


def compute_weighted_means(
    const int32_t[::1] tokens,
    const float[:, :] vectors,
    const float[::1] weights,
    const float[:, ::1] extra_vectors,
    const float[::1] extra_weights,
    const float[::1] direction=None,
    bint sublinear=False,
    bint unit=False,
    out=None,
):
    """The mean of each line's known words, less a unit `direction` if there is one.

    Tokens from `len(vectors)` on index `extra_vectors`. With `sublinear`, a word that a line has
    n times counts 1 + ln(n) times. `unit` scales each mean to norm 1. The means are written to
    the first rows of `out`, if given. Also returns the numbers of words, of known words and of
    lines without any.
    """
    cdef Py_ssize_t size = vectors.shape[1], lines = 0, known = 0, empty = 0, line = 0, i
    cdef Py_ssize_t count = 0, row
    cdef int32_t newline = NEWLINE
    for i in range(tokens.shape[0]):
        lines += tokens[i] == newline
    result = np.empty((lines, size), np.float32) if out is None else out[:lines]
    if result.shape != (lines, size):
        raise ValueError(f"out has shape {out.shape}, but {lines} rows of {size} are needed")
    cdef float[:, ::1] means = result
    cdef const Kernel* kernel = kernel_at(get_kernel_level())
    cdef vector[int32_t] rows
    cdef vector[Term] terms
    cdef float inverse_count, scale
    # How often the current line has each word.
    cdef int32_t[::1] repeats = np.zeros(sublinear * (len(vectors) + len(extra_vectors)), np.int32)
    with nogil:
        for i in range(tokens.shape[0]):
            if tokens[i] >= 0:
                count += 1
                if not (sublinear and repeats[tokens[i]]):
                    rows.push_back(tokens[i])
                if sublinear:
                    repeats[tokens[i]] += 1
            elif tokens[i] == newline:
                inverse_count = 1.0 / max(count, 1)
                for row in rows:
                    scale = inverse_count
                    if sublinear:
                        if repeats[row] > 1:
                            scale *= 1 + logf(repeats[row])
                        repeats[row] = 0
                    if row < vectors.shape[0]:
                        terms.push_back(Term(&vectors[row, 0], scale * weights[row]))
                    else:
                        row -= vectors.shape[0]
                        terms.push_back(Term(&extra_vectors[row, 0], scale * extra_weights[row]))
                kernel.sum_terms(&means[line, 0], terms.data(), terms.size(), size, unit)
                if direction is not None:
                    remove_direction(&means[line, 0], &direction[0], size)
                line, known, empty = line + 1, known + count, empty + (count == 0)
                count = 0
                rows.clear()
                terms.clear()
    return result, tokens.shape[0] - lines, known, empty


cdef inline void remove_direction(float* row, const float* unit, Py_ssize_t size) noexcept nogil:
    cdef float projection = 0
    cdef Py_ssize_t column
    for column in range(size):
        projection += row[column] * unit[column]
    for column in range(size):
        row[column] -= projection * unit[column]
