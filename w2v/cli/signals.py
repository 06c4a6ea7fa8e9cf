"""Ctrl-C and SIGTERM, which an MPI rank blocks until it can end its job cleanly.

A rank that exited before joining would leave the others waiting, or let the launcher choose the
job's exit status. This module loads before NumPy, whose import is most of the start-up.
"""

import re
import signal
from typing import NoReturn

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Terminated(KeyboardInterrupt):
    """SIGTERM, raised like Ctrl-C so that incomplete files are removed."""


def raise_terminated(*_: object) -> NoReturn:
    raise Terminated


def is_distributed(args: list[str]) -> bool:
    return bool(re.search(r"\0--?distributed[\0=]0*[1-9]", "\0".join(["", *args])))


def block_signals() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)


def unblock_signals() -> None:
    """A pending signal is raised here."""
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
