"""A tensor in a model file, whose rows are read on demand and checked a block at a time."""

import math
import mmap
from collections.abc import Buffer, Iterator, Sequence
from functools import cached_property
from itertools import batched
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from w2v.errors import W2VError
from w2v.io.random_access import RandomAccessFile

# Part of the format. Small, so that a query reads little more than the rows that it needs.
BLOCK_BYTES = 8 << 10
SLICE_BYTES = 512 << 10  # read at once, and checked while still in the cache
SCATTERED_COST = 3  # a block read alone takes this many times as long as one read in sequence

Checksums = NDArray[np.uint64]
Rows = NDArray[np.integer[Any]]


def count_block_rows(row_bytes: int) -> int:
    return max(1, BLOCK_BYTES // (row_bytes or 1))


def compute_block_checksums(rows: NDArray[Any]) -> Checksums:
    """XXH3 of each block of a contiguous array: whole rows, as many as fit in BLOCK_BYTES."""
    return np.fromiter(map(xxh3_64_intdigest, _split_blocks(rows)), np.uint64)


class StoredTensor:
    """Indexed by rows like an array, and returns copies. Reads are verified by `checksums`."""

    checksums: Checksums | None = None

    def __init__(
        self,
        file: RandomAccessFile,
        name: str,
        start: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
    ) -> None:
        self._file, self._name, self._start = file, name, start
        self.dtype, self.shape, self._lock = dtype, shape, Lock()
        self._row_bytes = math.prod(shape[1:]) * dtype.itemsize
        self._block_rows = count_block_rows(self._row_bytes)
        self.nbytes = len(self) * self._row_bytes
        self.block_count = -(-len(self) // self._block_rows) if self.nbytes else 0

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the values, since the open file cannot go to another process."""
        return np.asarray, (self[:],)

    def __getitem__(self, rows: int | slice | Rows) -> NDArray[Any]:
        if not isinstance(rows, slice):
            return np.asarray(self.load_rows(np.asarray(rows)).take(rows, axis=0))
        start, stop, step = rows.indices(len(self))
        if step != 1:
            return self[np.arange(start, stop, step)]
        values = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        self.read_into(values, start)
        return values

    def map(self, mode: str) -> NDArray[Any]:
        """A memory map that processes share: read-only with mode "r", else copy-on-write."""
        if not self.nbytes:
            return self[:]
        with open(self._file.descriptor, "rb", closefd=False) as stream:
            values = np.memmap(
                stream, self.dtype, "r" if mode == "r" else "c", self._start, self.shape
            )
        if self.checksums is not None:
            for start in range(0, len(self), step := self._block_rows * SLICE_BYTES // BLOCK_BYTES):
                blocks, first = (
                    list(_split_blocks(values[start : start + step])),
                    start // self._block_rows,
                )
                self._verify_blocks(slice(first, first + len(blocks)), blocks)
        return values

    def read_into(self, target: NDArray[Any], first: int = 0) -> None:
        """Fill `target` from row `first` on and the first columns, with no second copy."""
        max_shape = (len(self) - first, *self.shape[1:])
        if target.ndim != len(max_shape) or np.greater(target.shape, max_shape).any():
            raise W2VError(f"{self._file.name}: is damaged: {self._name} has shape {self.shape}")
        if not target.size:
            return
        has_same_layout = (target.dtype, target.shape[1:]) == (self.dtype, self.shape[1:])
        columns, last = tuple(map(slice, target.shape[1:])), first + len(target)
        block = self._block_rows
        step = block * max(1, SLICE_BYTES // (block * self._row_bytes))
        end = min(last + -last % block, len(self))
        for start in range(first - first % block, end, step):
            stop = min(start + step, end)
            part = target[max(start - first, 0) : stop - first]
            if has_same_layout and part.flags.c_contiguous and len(part) == stop - start:
                self._read_blocks(start, part)
            else:
                part[:] = self._load_blocks(start, stop)[max(first - start, 0) :][
                    : len(part), *columns
                ]

    def load_rows(self, rows: Rows) -> NDArray[Any]:
        """A cache of the tensor's shape, in which at least these rows have been read."""
        blocks = rows.ravel() % np.int64(len(self) or 1) // self._block_rows  # -1 is the last row
        with self._lock:  # otherwise concurrent callers would each read the whole tensor
            values, is_read = self._cache
            missing = sorted(set(blocks[~is_read[blocks]].tolist()))
            if len(missing) * SCATTERED_COST > self.block_count:
                self._cache = (values := self[:]), np.ones(self.block_count, np.bool_)
            elif missing:
                self._read_scattered(missing, _as_bytes(values).data)
                is_read[missing] = True
        return values

    def _read_scattered(self, blocks: list[int], target: memoryview) -> None:
        size = self._block_rows * self._row_bytes
        for batch in batched(blocks, SLICE_BYTES // BLOCK_BYTES, strict=False):
            parts = [target[block * size : (block + 1) * size] for block in batch]
            for block, part in zip(batch, parts, strict=True):
                self._file.read_into(self._start + block * size, part)
            self._verify_blocks(list(batch), parts)

    @cached_property
    def _cache(self) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        # Only the pages that are written take memory. NumPy would ask for huge ones.
        memory = mmap.mmap(-1, self.nbytes or 1, flags=mmap.MAP_PRIVATE | mmap.MAP_NORESERVE)
        return np.ndarray(self.shape, self.dtype, memory), np.zeros(self.block_count, np.bool_)

    def _load_blocks(self, start: int, stop: int) -> NDArray[Any]:
        self._read_blocks(start, rows := np.empty((stop - start, *self.shape[1:]), self.dtype))
        return rows

    def _read_blocks(self, start: int, rows: NDArray[Any]) -> None:
        self._file.read_into(self._start + start * self._row_bytes, _as_bytes(rows).data)
        blocks, first = list(_split_blocks(rows)), start // self._block_rows
        self._verify_blocks(slice(first, first + len(blocks)), blocks)

    def _verify_blocks(self, indices: slice | list[int], blocks: Sequence[Buffer]) -> None:
        if self.checksums is None:
            self._file.check()
        elif list(map(xxh3_64_intdigest, blocks)) != self.checksums[indices].tolist():
            self._file.check()
            raise W2VError(f"{self._file.name}: is damaged: {self._name} fails its checksum")


def _split_blocks(rows: NDArray[Any]) -> Iterator[memoryview]:
    data, row_bytes = _as_bytes(rows).data, rows[:1].nbytes
    step = count_block_rows(row_bytes) * row_bytes or 1
    return (data[start : start + step] for start in range(0, len(data), step))


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
