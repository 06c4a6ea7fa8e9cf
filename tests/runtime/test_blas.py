from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import permutations

import numpy as np  # noqa: F401  # loads BLAS
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from w2v.runtime.threads import limit_blas_threads


def get_blas_counts():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("exit_order", list(permutations(range(3))))
def test_the_last_thread_to_leave_restores_the_count(exit_order):
    with threadpool_limits(3, "blas"), ExitStack() as stack:
        threads = [stack.enter_context(ThreadPoolExecutor(1)) for _ in exit_order]
        blocks = [limit_blas_threads() for _ in exit_order]
        for thread, block in zip(threads, blocks, strict=True):
            thread.submit(block.__enter__).result()
        for index in exit_order:
            assert get_blas_counts() == {1}
            threads[index].submit(blocks[index].__exit__, None, None, None).result()
        assert get_blas_counts() == {3}


def test_a_failure_restores_the_count():
    with threadpool_limits(3, "blas"):
        with pytest.raises(KeyError), limit_blas_threads(), limit_blas_threads():
            raise KeyError
        assert get_blas_counts() == {3}
