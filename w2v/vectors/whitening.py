"""Whitening and related linear maps, so that a few directions do not dominate every cosine."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from w2v.runtime.threads import limit_blas_threads, parallel_map
from w2v.vectors.blocks import parallel_for, split_row_blocks
from w2v.vectors.geometry import Matrix

# With fewer rows than this for each dimension, the covariance estimate is mostly noise.
MIN_ROWS_PER_DIMENSION = 10
# The floor on a direction's variance, as a fraction of the mean variance.
MIN_VARIANCE = 0.01


def compute_mean_row(rows: Matrix) -> Matrix:
    mean: Matrix = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    return mean


def compute_principal_axes(rows: Matrix) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The eigenvalues of the scatter matrix in ascending order, and its eigenvectors."""
    center, scatter = compute_mean_row(rows), np.zeros((rows.shape[1], rows.shape[1]))

    def compute_scatter(block: slice) -> NDArray[np.float64]:
        centered = (rows[block] - center).astype(np.float64)
        part: NDArray[np.float64] = centered.T @ centered
        return part

    for part in parallel_map(compute_scatter, split_row_blocks(*rows.shape)):
        scatter += part
    return np.linalg.eigh(scatter)


def can_whiten(rows: Matrix) -> bool:
    return len(rows) >= MIN_ROWS_PER_DIMENSION * int(rows.shape[1])


def fit_whitening(rows: Matrix, strength: float = 1) -> Callable[[Matrix], Matrix]:
    """ZCA whitening, fitted to `rows`: x -> (x - mean) @ covariance ** (-strength / 2)."""
    if not can_whiten(rows):
        return lambda vectors: vectors
    center, (variances, directions) = compute_mean_row(rows), compute_principal_axes(rows)
    ratios = np.maximum(variances / (variances.mean() or 1), MIN_VARIANCE)
    transform = (directions / ratios ** (strength / 2) @ directions.T).astype(np.float32)
    return lambda vectors: (vectors - center) @ transform


def fit_affine_map(rows: Matrix, targets: Matrix) -> Callable[[Matrix], Matrix]:
    """The affine map that takes `rows` nearest to `targets`, by least squares."""
    center, target_center = compute_mean_row(rows), compute_mean_row(targets)
    centered = rows - center
    transform = np.linalg.lstsq(
        centered.T @ centered, centered.T @ (targets - target_center), rcond=1e-5
    )[0]
    return lambda vectors: (vectors - center) @ transform + target_center


def remove_top_directions(vectors: Matrix, count: int) -> Matrix:
    """A copy less its mean and its first `count` principal directions."""
    centered = vectors - compute_mean_row(vectors)
    if count:
        with limit_blas_threads():
            directions = compute_principal_axes(vectors)[1][:, -count:].astype(np.float32)

            def remove_from_block(block: slice) -> None:
                centered[block] -= centered[block] @ directions @ directions.T

            parallel_for(remove_from_block, split_row_blocks(*vectors.shape))
    return centered
