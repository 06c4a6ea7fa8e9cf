"""Processes a matrix in blocks of rows, on the cores that the call may use."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from w2v.runtime.threads import parallel_map

# Copying or summing fewer values takes less time than starting a thread.
MIN_VALUES_PER_THREAD = 1 << 23


def split_row_blocks(row_count: int, width: int, block_values: int = 1 << 20) -> list[slice]:
    """Return slices of rows that hold about `block_values` values each."""
    step = max(1, block_values // width)
    return [slice(start, min(start + step, row_count)) for start in range(0, row_count, step)]


def parallel_for[Item](
    function: Callable[[Item], object], items: Iterable[Item], serial: bool = False
) -> None:
    for _ in map(function, items) if serial else parallel_map(function, items):
        pass


def build_matrix_blockwise(
    compute_block: Callable[[slice], NDArray[np.float32]], row_count: int, width: int
) -> NDArray[np.float32]:
    matrix = np.empty((row_count, width), np.float32)
    parallel_for(
        lambda rows: np.copyto(matrix[rows], compute_block(rows)),
        split_row_blocks(row_count, width),
    )
    return matrix
