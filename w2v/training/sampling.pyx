"""Random sampling for training: subsampling, negatives and initial weights."""

import numpy as np

from libc.stdint cimport UINT32_MAX

from w2v.vectors.blocks import split_row_blocks, parallel_for


def compute_keep_probabilities(counts, double sample):
    """The classic subsampling rule: sqrt(t / f) + t / f, at most 1."""
    if sample <= 0:
        return np.ones(len(counts))
    ratio = sample * counts.sum(dtype=np.float64) / np.maximum(counts, 1)
    return np.minimum(1, np.sqrt(ratio) + ratio)


def compute_thresholds(probabilities):
    """Word w is kept if 32 random bits are at most entry w + 1. Line ends always are."""
    return (np.append([0, 1], probabilities[1:]) * UINT32_MAX).astype(np.uint32)


def build_alias_table(probabilities):
    """Walker's alias table: a threshold and an alias for each word."""
    cdef double[::1] weight = probabilities * len(probabilities)
    cdef int32_t size = len(probabilities), small, large
    table = np.empty((size, 2), np.uint32)
    table[:, 0], table[:, 1] = UINT32_MAX, np.arange(size)
    cdef uint32_t[:, ::1] columns = table

    # In sorted order, a large column that becomes small is already adjacent to the small ones.
    cdef int32_t[::1] order = np.argsort(weight, kind="stable").astype(np.int32)
    cdef int32_t next_small = 0, next_large = np.count_nonzero(np.asarray(weight) < 1)
    while next_small < next_large < size:
        small, large = order[next_small], order[next_large]
        columns[small, 0] = <uint32_t>(weight[small] * UINT32_MAX)
        columns[small, 1] = large
        weight[large] -= 1 - weight[small]
        next_small += 1
        next_large += weight[large] < 1
    return table


def fill_uniform(rows, bound, seed, first_row=0):
    """Fill `rows`, a table's from `first_row` on, with values in ±`bound`, without NumPy's RNG."""
    blocks = split_row_blocks(*rows.shape)
    parallel_for(
        lambda block: fill_block(rows[block], first_row + block.start, bound, seed), blocks
    )


cdef fill_block(float[:, :] rows, uint64_t first_row, float bound, uint64_t seed):
    cdef Py_ssize_t row, column
    cdef uint64_t state = skip_random(derive_seed(seed, 0), first_row * rows.shape[1])
    cdef float scale = bound / 2.0**31
    with nogil:
        for row in range(rows.shape[0]):
            for column in range(rows.shape[1]):
                rows[row, column] = <int32_t>next_random(&state) * scale
