"""The thread pool, the parallel map, and the limit of one thread on BLAS.

BLAS's own pool ignores CPU quotas, `threads` and our pools, and its rounding depends on its size.
So we limit it to one thread, and callers divide the rows between our threads.
"""

import mmap
import resource
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from itertools import chain, islice
from threading import Lock
from typing import Any, override

lazy import threadpoolctl

from w2v.errors import W2VError
from w2v.runtime.resources import (
    check_threads,
    count_allowed_cores,
    count_usable_cores,
    get_limits,
    set_limits,
)

_blas_lock = threading.Lock()
_blas_user_count = 0
_saved_blas_counts: dict[str, tuple[Any, int]] = {}  # of process-wide libraries, by path


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Reentrant and thread-safe. The last block to exit restores the thread count."""
    global _blas_user_count
    libraries = threadpoolctl.get_cached_controller().lib_controllers
    with ExitStack() as stack:
        with _blas_lock:
            _blas_user_count += 1
            stack.callback(_release_blas_limit)
            for library in libraries:
                if library.user_api != "blas":
                    continue
                if _has_count_per_thread(library):
                    stack.callback(library.set_num_threads, library.num_threads)
                    library.set_num_threads(1)
                elif library.filepath not in _saved_blas_counts:
                    _saved_blas_counts[library.filepath] = library, library.num_threads
                    _set_process_blas_threads(library, 1)
        yield


def is_blas_limited() -> bool:
    return _blas_user_count > 0


def _release_blas_limit() -> None:
    global _blas_user_count
    with _blas_lock:
        _blas_user_count -= 1
        while _saved_blas_counts and not _blas_user_count:
            _set_process_blas_threads(*_saved_blas_counts.popitem()[1])


def _has_count_per_thread(library: Any) -> bool:
    return bool(
        library.internal_api == "mkl"
        or (library.internal_api == "openblas" and library.threading_layer == "openmp")
    )


def _set_process_blas_threads(library: Any, count: int) -> None:
    # threadpoolctl ignores every thread but the first that set a count, until that is cleared.
    clear = threadpoolctl.OpenBLASController.clear_controlling_thread
    clear(force=True)
    library.set_num_threads(count)
    clear()


DEFAULT_STACK_BYTES, FIRST_FRAME_BYTES = 8 << 20, 2 << 20


class ThreadPool(ThreadPoolExecutor):
    """A task inherits its caller's `temp_dir` and BLAS limit, and starts no more threads."""

    @override
    def submit[**P, Result](
        self, function: Callable[P, Result], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[Result]:
        temp_dir = get_limits().temp_dir
        # MKL has a separate thread count for each calling thread.
        limit_blas = limit_blas_threads if is_blas_limited() else nullcontext

        def run_task() -> Result:
            with set_limits(1, temp_dir), limit_blas():
                return function(*args, **kwargs)

        try:
            if len(self._threads) < self._max_workers:
                _check_stack_memory()
            return super().submit(copy_context().run, run_task)
        except (OSError, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "can't start new thread" not in str(error):
                raise
            raise W2VError(
                "cannot start a thread; use fewer, or raise the limit on processes or memory"
                " (ulimit -u, ulimit -v, pids.max)"
            ) from error


def _check_stack_memory() -> None:
    """Python hangs if a new thread has memory for its stack but none for its first frame."""
    stack_bytes, _ = resource.getrlimit(resource.RLIMIT_STACK)
    if stack_bytes == resource.RLIM_INFINITY:
        stack_bytes = DEFAULT_STACK_BYTES
    mmap.mmap(-1, stack_bytes + FIRST_FRAME_BYTES, mmap.MAP_PRIVATE, prot=0).close()


def submit_all_or_none(
    pool: Executor, function: Callable[[int], None], count: int
) -> list[Future[None]]:
    """Run `function` on 0 to `count` - 1 concurrently or not at all, so barriers are safe."""
    start_lock, all_started = Lock(), False

    def run_task(index: int) -> None:
        with start_lock:
            may_run = all_started
        if may_run:
            function(index)

    with start_lock:  # released even after Ctrl-C
        futures = [pool.submit(run_task, index) for index in range(count)]
        all_started = True
    return futures


# More threads would only buffer more blocks, since one thread consumes the results in order.
MAX_THREADS = 16
QUEUED_ITEMS_PER_THREAD = 2  # queued items for each thread


def resolve_thread_count(threads: int | None) -> int:
    """Return the size of a pool for the requested `threads`."""
    check_threads(threads)
    return min(threads or get_limits().threads or count_usable_cores(), MAX_THREADS)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Generator[Result]:
    """`map` on a thread pool, with bounded read-ahead. `threads` defaults to the allowed cores."""
    check_threads(threads)
    threads, items = threads or count_allowed_cores(), iter(items)
    first_items = list(islice(items, 0 if threads == 1 else 2))
    items = chain(first_items, items)
    if len(first_items) < 2:  # one item takes less time than starting a thread
        for item in items:
            with set_limits(threads):
                result = function(item)
            yield result
        return
    threads, semaphore = resolve_thread_count(threads), get_limits().semaphore

    def call_with_semaphore(item: Item) -> Result:
        with semaphore:
            return function(item)

    pool = ThreadPool(threads)
    try:
        yield from pool.map(
            call_with_semaphore, items, buffersize=QUEUED_ITEMS_PER_THREAD * threads
        )
    finally:
        pool.shutdown(cancel_futures=True)
