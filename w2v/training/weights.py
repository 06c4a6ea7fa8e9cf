"""A model's tables in one matrix, so that threads, MPI and checkpoints share one code path."""

import math
import mmap
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2v.errors import W2VError
from w2v.runtime.resources import allocate_pages, measure_used_memory, require_memory
from w2v.runtime.threads import parallel_map
from w2v.training._weights import move_table
from w2v.vectors.blocks import MIN_VALUES_PER_THREAD, parallel_for, split_row_blocks

LINE_FLOATS = 16
# Rows that lie a multiple of this many floats apart compete for the same few sets of the L1 cache.
CRITICAL_STRIDE = 256
MAX_ROW_COUNT = 2**31 - 1
# Postprocessing and writing work on blocks of rows, and BLAS maps a buffer at its first call.
BLOCK_BYTES, CONCURRENT_BLOCKS, BLAS_BYTES = 4 << 20, 16, 72 << 20
MEMORY_HINT = t"lower `size`, raise `min_count` or set `max_vocab`"


def pad_to_cache_lines(size: int) -> int:
    """A row's length in whole cache lines."""
    return -(-size // LINE_FLOATS) * LINE_FLOATS


def compute_row_stride(size: int, padding_columns: int) -> int:
    stride = pad_to_cache_lines(size + padding_columns)
    return stride if stride % CRITICAL_STRIDE else stride + LINE_FLOATS


def allocate_rows(rows: int, stride: int) -> NDArray[np.float32]:
    """A matrix of zeros that starts on a page. It takes memory only as it is written."""
    return _as_rows(allocate_pages(rows * stride * 4), rows, stride)


def allocate_sparse[T: np.generic](count: int, dtype: type[T]) -> NDArray[T]:
    """Zeros of which few will be written. Unlike NumPy's, only the written pages take memory."""
    pages = allocate_pages(count * np.dtype(dtype).itemsize)
    with suppress(OSError):  # a kernel without huge pages
        pages.madvise(mmap.MADV_NOHUGEPAGE)
    return np.frombuffer(pages, dtype, count)


def _as_rows(pages: mmap.mmap, rows: int, stride: int) -> NDArray[np.float32]:
    return np.frombuffer(pages, np.float32, rows * stride).reshape(rows, stride)


class Weights:
    """`matrix` holds the named tables one after another, with rows padded by zeros.

    The padding has at least `padding_columns` columns. Up to `max_derived_rows` further rows may
    follow, which only speed up training and are no part of the model.
    """

    def __init__(
        self,
        size: int,
        tables: Mapping[str, int],
        padding_columns: int = 0,
        max_derived_rows: int = 0,
    ) -> None:
        self.size = size
        self.rows: dict[str, slice] = {}
        total = 0
        for name, count in tables.items():
            self.rows[name] = slice(total, total := total + count)
        if total + max_derived_rows > MAX_ROW_COUNT:
            raise W2VError(t"the model has over {MAX_ROW_COUNT:,} rows; raise `min_count`")
        stride = compute_row_stride(size, padding_columns)
        require_memory(
            total * stride * 4, t"a model of {total:,} rows at `size={size}`", MEMORY_HINT
        )
        self._pages = allocate_pages((total + max_derived_rows) * stride * 4)
        self.matrix = self.with_derived = _as_rows(self._pages, total, stride)

    def add_derived(self, rows: int) -> None:
        self.with_derived = _as_rows(self._pages, len(self.matrix) + rows, self.matrix.shape[1])

    @property
    def derived(self) -> NDArray[np.float32]:
        return self.with_derived[len(self.matrix) :]

    def __contains__(self, table: str) -> bool:
        return table in self.rows

    def __getitem__(self, table: str) -> NDArray[np.float32]:
        return self.matrix[self.rows[table], : self.size]

    def move_in(self, owner: dict[str, Any], name: str, rows: slice) -> NDArray[np.float32]:
        """Move `owner[name]` to `rows`, and replace it with a view. Returns the emptied array."""
        # A base of its own, so that `move_table` can count the references to this view alone.
        view = _as_rows(self._pages, *self.matrix.shape)[rows, : self.size]
        return move_table(owner, name, view, self._pages)

    def move_out(self, owner: dict[str, Any], name: str, array: NDArray[np.float32]) -> None:
        """Undo `move_in`, which returned `array`."""
        move_table(owner, name, array, self._pages)

    def is_view(self, array: Any) -> bool:
        return np.may_share_memory(array, self.matrix)

    def check_postprocessing_memory(self, result_bytes: int) -> None:
        """Raise before training if `result_bytes` more would not fit in memory after it."""
        # Pages count as resident only once they are written.
        pages = self.with_derived.reshape(-1)[:: mmap.PAGESIZE // 4]
        parts = [pages[block] for block in split_row_blocks(len(pages), mmap.PAGESIZE // 4)]
        parallel_for(lambda part: np.multiply(part, 1, out=part), parts)
        scratch_bytes = CONCURRENT_BLOCKS * min(result_bytes, BLOCK_BYTES) + BLAS_BYTES
        subject = t"finishing a model of {len(self.matrix):,} rows at `size={self.size}`"
        require_memory(measure_used_memory() + result_bytes + scratch_bytes, subject, MEMORY_HINT)

    def release_table(self, table: str) -> NDArray[np.float32]:
        """Move `table` to a contiguous matrix, with about one copy in memory at any time."""
        first_row, rows = self.get_first_row(table), self[table]
        result = np.empty(rows.shape, np.float32)

        def move_block(block: slice) -> None:
            result[block] = rows[block]
            self._discard_rows(slice(first_row + block.start, first_row + block.stop))

        parallel_for(move_block, split_row_blocks(*rows.shape))
        self.discard(table)  # the pages that two blocks share
        return result

    def discard(self, table: str) -> None:
        """Release the pages of `table` to the operating system."""
        self._discard_rows(self.rows[table])

    def _discard_rows(self, rows: slice) -> None:
        row_bytes, page = self.matrix.strides[0], mmap.PAGESIZE
        first, stop = -(-rows.start * row_bytes // page), rows.stop * row_bytes // page
        if first < stop:
            self._pages.madvise(mmap.MADV_DONTNEED, first * page, (stop - first) * page)

    def are_finite(self) -> bool:
        blocks = split_row_blocks(len(self.matrix), self.matrix.shape[1], MIN_VALUES_PER_THREAD)
        sums = parallel_map(lambda block: float(np.einsum("ij->", self.matrix[block])), blocks)
        return all(map(math.isfinite, sums))

    def get_first_row(self, table: str) -> int:
        return int(self.rows[table].start)
