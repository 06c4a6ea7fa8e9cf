"""Data-parallel threads, one per shard of a batch, which scale better than threads inside BLAS."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import numpy as np

from w2v.runtime.kernel import flush_denormals
from w2v.runtime.threads import ThreadPool, limit_blas_threads

MMAP_THRESHOLD_BYTES = 31 << 20


def compute_shard_count(threads: int, batch_size: int, min_shard_size: int) -> int:
    """The number of shards for `batch_size` tokens: at most `threads`, and at least 1."""
    return max(1, min(threads, batch_size // min_shard_size))


@contextmanager
def open_network_pool(threads: int) -> Iterator[ThreadPool]:
    with configure_runtime(), ThreadPool(threads, "w2v-network", flush_denormals) as pool:
        yield pool


def configure_runtime() -> AbstractContextManager[None]:
    """Configure BLAS and the allocator for threads that each run a network."""
    _raise_mmap_threshold()
    return limit_blas_threads()


@cache
def _raise_mmap_threshold() -> None:
    # Freeing a block raises glibc's mmap threshold to its size. Otherwise each step's arrays would
    # be mapped again, and their page faults would cost as much as the arithmetic.
    np.empty(MMAP_THRESHOLD_BYTES, np.uint8)
