"""Defers SIGINT and SIGTERM until the weights are in a state that can be saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def defer_interrupts(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` on a signal, and deliver it after the block. A second Ctrl-C does not wait."""
    received: list[int] = []
    previous = {}
    if threading.current_thread() is threading.main_thread():
        handlers = {number: signal.getsignal(number) for number in SIGNALS}
        previous = {n: h for n, h in handlers.items() if h not in (None, signal.SIG_IGN)}

    def defer(number: int, _frame: object) -> None:
        received.append(number)
        if signal.SIGINT in previous:
            signal.signal(signal.SIGINT, previous[signal.SIGINT])
        notify()

    for number in previous:
        signal.signal(number, defer)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
