"""Joins an MPI job, and wraps its collectives with waits that sleep. No other module calls MPI.

All ranks make the same calls in the same order, each from one thread at a time. The imports are
lazy so that the command line can install its signal handlers first.
"""

import logging
import math
import os
import pickle
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from typing import Any, NoReturn

lazy import numpy as np
lazy from mpi4py import MPI
lazy from numpy.typing import NDArray

from w2v.errors import Message, SettingError, W2VError
lazy from w2v.io.locations import get_display_name, is_stream
lazy from w2v.runtime.resources import count_usable_cores

# MPI counts in signed 32-bit numbers, so an array is broadcast in parts of this size.
MESSAGE_BYTES = 1 << 30
SUCCESS, FAILURE = 0, 1  # the tags of exit statuses
# MPI's blocking calls spin. These poll, and sleep for a fraction of the time waited so far.
SLEEP_FRACTION, MIN_SLEEP_SECONDS, MAX_SLEEP_SECONDS = 0.5, 100e-6, 0.02
# A collective has several steps and a poll may take just one, so a sleep after each would slow it.
POLLS_PER_SLEEP = 8
# MPI transfers data only while both sides poll, so a transfer polls more and sleeps less. It always
# follows a small collective, but the other rank may still be asleep in that.
POLLS_PER_TRANSFER_SLEEP, MAX_TRANSFER_SLEEP_SECONDS, SMALL_BYTES = 32, 1e-3, 4096
# After a failure, the timeout for the other ranks' exit statuses.
STATUS_TIMEOUT_SECONDS = 5.0
# Where launchers put the number of tasks and this task's. Slurm's comes last, because mpiexec
# starts its own daemons as a Slurm step, and the ranks inherit that step's variables.
LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "OMPI_COMM_WORLD_RANK",
    "PMI_SIZE": "PMI_RANK",
    "SLURM_STEP_NUM_TASKS": "SLURM_PROCID",
}
# A launcher ends all tasks when one fails, so the others wait this long for task 0's message.
EXIT_DELAY_SECONDS = 5.0


class OtherRankStopped(KeyboardInterrupt):
    """This rank stopped because another failed or got a signal. Only that one knows the cause."""


class Communicator:
    """As in mpi4py, `bcast`, `allgather` and `alltoall` take any object. The rest take arrays."""

    def __init__(self) -> None:
        # A communicator of our own keeps our messages apart from those of the calling script.
        self._comm = MPI.COMM_WORLD.Dup()
        self._status_comm = MPI.COMM_WORLD.Dup()
        self._lock = threading.RLock()  # MPI need not allow two threads at once
        self.rank, self.size = self._comm.rank, self._comm.size
        self.is_root = self.rank == 0
        self.host = socket.gethostname()
        self._abandoned = False
        # MPI may still use the buffers of an unfinished call. Its request keeps them alive.
        self._pending: list[MPI.Request] = []
        if MPI.Query_thread() < MPI.THREAD_SERIALIZED:
            raise W2VError("this MPI library was built without support for threads")
        self.core_count = self._count_own_cores()

    def _count_own_cores(self) -> int:
        """Each core is divided between the ranks that may run on it."""
        local = os.sched_getaffinity(0)
        affinities = [
            cores for host, cores in self.allgather((self.host, local)) if host == self.host
        ]
        rank_counts = Counter(core for cores in affinities for core in cores)
        core_count = sum(1 / rank_counts[core] for core in local)
        return max(1, min(int(core_count + 1e-6), count_usable_cores(processes=len(affinities))))

    def barrier(self) -> None:
        self._run(self._comm.Ibarrier)

    def bcast_array(self, array: NDArray[Any]) -> None:
        """Overwrite every rank's array with rank 0's."""
        data = array.reshape(-1, copy=False).view(np.uint8)
        for start in range(0, len(data), MESSAGE_BYTES):
            part = data[start : start + MESSAGE_BYTES]
            self._run(self._comm.Ibcast, part, is_transfer=len(part) > SMALL_BYTES)

    def allreduce(self, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """The sum of all ranks' counts."""
        self.barrier()
        self._run(self._comm.Iallreduce, MPI.IN_PLACE, sums := counts.copy(), is_transfer=True)
        return sums

    def allgather_array[T: np.generic](self, array: NDArray[T]) -> NDArray[T]:
        """Every rank's array, stacked."""
        stacked = np.empty((self.size, *array.shape), array.dtype)
        self._run(self._comm.Iallgather, array, stacked)
        return stacked

    def alltoallv(self, send: Sequence[NDArray[Any]], receive: Sequence[NDArray[Any]]) -> None:
        """`send[r]` goes to rank r, and `receive[r]` comes from it. This rank's pair is skipped.

        Unlike MPI's collective, this copies nothing locally. It sends units of 8 bytes, with which
        MPI's 32-bit counts reach 16 GiB.
        """
        peers = [(self.rank + step) % self.size for step in range(1, self.size)]
        starts = [
            partial(start, [parts[peer], MPI.UINT64_T], peer)
            for start, parts in [(self._comm.Irecv, receive), (self._comm.Isend, send)]
            for peer in peers
            if len(parts[peer])
        ]
        self._run_all(starts, is_transfer=True)

    def bcast[T](self, value: T | None) -> T:
        """Rank 0's value."""
        data = _pickle(value)
        self.bcast_array(length := np.array([len(data)]))
        self.bcast_array(data := data if self.is_root else np.empty(length[0], np.uint64))
        return pickle.loads(data.data)  # type: ignore[no-any-return]

    def allgather[T](self, value: T) -> list[T]:
        """Every rank's value."""
        return self._exchange_pickles([_pickle(value)] * self.size, value)

    def alltoall[T](self, values: Sequence[T]) -> list[T]:
        """Give `values[r]` to rank r. Returns what each rank gave this one."""
        pickles = [_pickle(None if r == self.rank else value) for r, value in enumerate(values)]
        return self._exchange_pickles(pickles, values[self.rank])

    def _exchange_pickles[T](self, pickles: list[NDArray[np.uint64]], own_value: T) -> list[T]:
        send_counts = np.array(list(map(len, pickles)))
        self._run(self._comm.Ialltoall, send_counts, counts := np.empty_like(send_counts))
        self.alltoallv(pickles, parts := [np.empty(count, np.uint64) for count in counts])
        pickles.clear()
        return [
            own_value if rank == self.rank else pickle.loads(part.data)
            for rank, part in enumerate(parts)
        ]

    def require_equal(self, value: object, subject: Message) -> None:
        if self.bcast(value) != value:
            raise W2VError(t"has another {subject} than rank 0; all ranks must see the same")

    def check_inputs(self, inputs: Iterable[object]) -> None:
        """Refuse any location among `inputs` that only one rank could read."""
        for name in inputs:
            if isinstance(name, str | os.PathLike) and is_stream(name):
                raise SettingError(
                    t"{get_display_name(name)}: `distributed=True` reads files and URLs, which"
                    t" every rank can open, and not standard input or pipes"
                )

    def _run(
        self, collective: Callable[..., MPI.Request], *buffers: object, is_transfer: bool = False
    ) -> None:
        self._run_all([partial(collective, *buffers)], is_transfer)

    def _run_all(self, starts: Iterable[Callable[[], MPI.Request]], is_transfer: bool) -> None:
        """Start non-blocking calls, and wait for them all."""
        first = len(self._pending)
        try:
            with self._lock:
                self._pending.extend(start() for start in starts)
            self._wait(self._pending[first:], is_transfer)
        except MPI.Exception as error:
            raise W2VError(f"MPI failed: {error}") from error
        del self._pending[first:]

    def _wait(self, requests: list[MPI.Request], is_transfer: bool) -> None:
        started = time.monotonic()
        max_seconds = MAX_TRANSFER_SLEEP_SECONDS if is_transfer else MAX_SLEEP_SECONDS
        while not self._abandoned:
            with self._lock:
                for _ in range(POLLS_PER_TRANSFER_SLEEP if is_transfer else POLLS_PER_SLEEP):
                    if MPI.Request.Testall(requests):
                        return
            seconds = SLEEP_FRACTION * (time.monotonic() - started)
            time.sleep(min(max(seconds, MIN_SLEEP_SECONDS), max_seconds))
        raise W2VError("the job was abandoned")

    def abandon(self) -> None:
        """Make a call that waits in another thread fail. Only the methods below may follow."""
        self._abandoned = True

    def recover(self) -> None:
        """If all ranks have abandoned a run, discard its messages by using a new communicator."""
        if self._abandoned:
            self._comm, self._abandoned = MPI.COMM_WORLD.Dup(), False

    def has_failed_peer(self) -> bool:
        """Whether another rank has sent a nonzero status. Safe to call from any thread."""
        with self._lock, suppress(MPI.Exception):
            return self._status_comm.Iprobe(MPI.ANY_SOURCE, FAILURE)
        return False

    def exchange_statuses(self, status: int) -> dict[int, int]:
        """The ranks' exit statuses, without those that time out after a failure."""
        statuses, deadline = {self.rank: status}, math.inf
        others = set(range(self.size)) - {self.rank}
        with suppress(MPI.Exception):  # the failure may be MPI's own
            with self._lock:
                tag = FAILURE if status else SUCCESS
                self._pending += [self._status_comm.isend(status, rank, tag) for rank in others]
            while others - statuses.keys() and time.monotonic() < deadline:
                if any(statuses.values()):
                    deadline = min(deadline, time.monotonic() + STATUS_TIMEOUT_SECONDS)
                with self._lock:
                    envelope = MPI.Status()
                    while message := self._status_comm.improbe(status=envelope):
                        statuses[envelope.source] = message.recv()
                time.sleep(MAX_SLEEP_SECONDS)
        return statuses

    def finalize(self, status: int) -> NoReturn:
        """Finalize MPI and exit with `status`. All ranks must call this."""
        with self._lock:
            MPI.Finalize()
            os._exit(status)

    def abort(self, status: int) -> NoReturn:
        """End all ranks."""
        MPI.COMM_WORLD.Abort(status)
        os._exit(status)  # some libraries return once they have asked the launcher


def _pickle(value: object) -> NDArray[np.uint64]:
    data = pickle.dumps(value)
    return np.frombuffer(data + bytes(-len(data) % 8), np.uint64)  # unpickling ignores the padding


@contextmanager
def silence_other_ranks(communicator: Communicator) -> Iterator[None]:
    """Within the block, ranks other than 0 log nothing but errors."""
    logger = logging.getLogger("w2v")
    level = logger.level
    logger.setLevel(level if communicator.is_root else logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def join_job() -> Communicator:
    """All ranks must call this."""
    communicator = _create_communicator()
    communicator.recover()
    return communicator


@cache
def _create_communicator() -> Communicator:
    task_count, task_index = _read_launcher_variables()
    try:
        import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        _fail_task(
            task_index,
            t"`distributed=True` needs mpi4py and an MPI library: run pip install mpi4py, and load"
            t" your cluster's MPI or run pip install mpich ({str(error).splitlines()[0]})",
        )
    communicator = Communicator()
    # An MPI that does not understand its launcher makes each task a job of its own. Other numbers
    # prove nothing, since the variables may be those of an outer launcher.
    if task_count > 1 and communicator.size == 1:
        _fail_task(
            task_index,
            f"the launcher started {task_count} tasks, but MPI sees 1; use the mpiexec of"
            " the MPI that mpi4py loads, or give srun the --mpi=pmi2 or --mpi=pmix that it needs",
        )
    return communicator


def _read_launcher_variables() -> tuple[int, int]:
    """The number of tasks that the launcher started, and which of them this is."""
    for size_name, rank_name in LAUNCHERS.items():
        if os.environ.get(size_name, "").isdecimal():
            task_index = os.environ.get(rank_name, "")
            return int(os.environ[size_name]), int(task_index) if task_index.isdecimal() else 0
    return 1, 0


def _fail_task(task_index: int, message: Message) -> NoReturn:
    if task_index:
        time.sleep(EXIT_DELAY_SECONDS)
        raise SystemExit(1)
    raise W2VError(message)
