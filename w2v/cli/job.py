"""Runs a command as one rank of an MPI job, which ends as a whole, with one message and status."""

import atexit
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import click

from w2v.cli.signals import STOP_SIGNALS, Terminated, unblock_signals
from w2v.errors import SettingError, W2VError
from w2v.runtime.threads import ThreadPool
from w2v.training.mpi.communicator import Communicator, OtherRankStopped, join_job

# A rank sends itself this when another has failed. It is not deferred for a checkpoint.
PEER_FAILURE_SIGNAL = signal.SIGRTMIN
POLL_SECONDS = 0.1
# A rank has this long to hit the same error itself, so that rank 0 reports an error of all ranks.
GRACE_SECONDS = 1.0
# A rank that has not ended this long after a failure is killed.
EXIT_TIMEOUT_SECONDS = 30
# Time for the launcher to forward the message, before an abort makes it drop all output.
DELIVERY_SECONDS = 0.3


@contextmanager
def coordinate_ranks() -> Iterator[None]:
    """Join the job. All ranks exit with the status of the lowest that failed, which reports it.

    An abort is the last resort, since srun reports the ranks that it kills and not the cause.
    """
    communicator, failure = join_job(), None
    if not communicator.is_root:
        logging.getLogger("w2v").setLevel(logging.ERROR)
    try:
        with _monitor_ranks(communicator):
            try:
                unblock_signals()
                yield
                # Wait here while rank 0 writes, since MPI's own wait at the exit would spin.
                communicator.barrier()
            finally:
                for number in (*STOP_SIGNALS, PEER_FAILURE_SIGNAL):
                    signal.signal(number, signal.SIG_IGN)
    except BaseException as error:
        failure = error
        communicator.abandon()
    statuses = communicator.exchange_statuses(_get_exit_status(failure))
    failed_ranks = [rank for rank, status in statuses.items() if status]
    if not failed_ranks:
        if failure:
            raise failure
        return

    signal.alarm(EXIT_TIMEOUT_SECONDS)
    status, is_reporter = statuses[min(failed_ranks)], communicator.rank == min(failed_ranks)
    exit_job = _finalize if len(statuses) == communicator.size else _abort
    if exit_job is _abort and not is_reporter:
        time.sleep(EXIT_TIMEOUT_SECONDS / 2)  # until the rank with the message has aborted
    if not (is_reporter and isinstance(failure, Exception)):
        exit_job(communicator, status)
    atexit.register(exit_job, communicator, status)
    if isinstance(failure, W2VError) and not communicator.is_root:
        raise type(failure)(
            f"rank {communicator.rank} on {communicator.host}: {failure}"
        ) from failure
    raise failure


@contextmanager
def _monitor_ranks(communicator: Communicator) -> Iterator[None]:
    """Raise `OtherRankStopped` in the block when another rank fails, whatever this one is doing."""
    finished = threading.Event()

    def poll_ranks(main_thread: int) -> None:
        while not finished.wait(POLL_SECONDS):
            if communicator.has_failed_peer():
                if not finished.wait(GRACE_SECONDS):
                    signal.pthread_kill(main_thread, PEER_FAILURE_SIGNAL)
                return

    def raise_stopped(*_: object) -> NoReturn:
        raise OtherRankStopped

    signal.signal(PEER_FAILURE_SIGNAL, raise_stopped)
    with ThreadPool(1, "w2v-watcher") as pool:
        pool.submit(poll_ranks, threading.get_ident())
        try:
            yield
        finally:
            finished.set()


def _get_exit_status(failure: BaseException | None) -> int:
    match failure:
        case None | OtherRankStopped():
            return 0
        case Terminated():
            return 128 + signal.SIGTERM
        case KeyboardInterrupt():
            return 128 + signal.SIGINT
        case SettingError() | click.UsageError():
            return 2
        case _:
            return 1


def _finalize(communicator: Communicator, status: int) -> NoReturn:
    _close_stderr()
    communicator.finalize(status)


def _abort(communicator: Communicator, status: int) -> NoReturn:
    _close_stderr()
    time.sleep(DELIVERY_SECONDS)
    communicator.abort(status)


def _close_stderr() -> None:
    """Close standard error, where MPI would add a message of its own."""
    with suppress(OSError):
        sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
