"""Progress of long work: a bar on a terminal, and log lines anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

lazy from tqdm import tqdm
lazy from tqdm.contrib.logging import logging_redirect_tqdm

from w2v.runtime.log import get_logger

LOG_INTERVAL_SECONDS = 10.0
BAR_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {rate_noinv_fmt}{postfix}, {remaining} left"
# The longest such line without its stage, its unit and its metrics.
RESERVED_WIDTH = len(" 100%|#####| 1.23M /s, 100:00:00 left")

# Takes the stage, the count of completed units, their total and the metrics.
type Listener = Callable[[str, int, int | None, Mapping[str, str]], None]
_listener = ContextVar[Listener | None]("listener", default=None)

log = get_logger(__name__)


def redirect_progress(listener: Listener) -> AbstractContextManager[object]:
    """For a `with` block in which `listener` replaces the bar and the log lines."""
    return _listener.set(listener)


class Progress:
    def __init__(self, stage: str, unit: str, total: int | None, count: int, bar: Any) -> None:
        self._stage, self._unit, self._total, self._bar = stage, unit, total, bar
        self._logged_time, self._logged_count = time.monotonic(), count
        self._listener = _listener.get() if log.isEnabledFor(logging.DEBUG) else None

    def update(self, count: int, **metrics: str) -> None:
        """Record that `count` units are complete in all. It is cheap to call often."""
        if self._listener:
            self._listener(self._stage, count, self._total, metrics)
        elif self._bar is not None:
            self._bar.set_postfix_str(self._fit_metrics(metrics), refresh=False)
            self._bar.update(count - self._bar.n)
        elif (elapsed := time.monotonic() - self._logged_time) >= LOG_INTERVAL_SECONDS:
            total, unit = self._total, self._unit
            position = f"progress={count / total:.1%}" if total else f"{unit}={count}"
            speed = f"{unit}/s={round((count - self._logged_count) / elapsed)}"
            fields = [position, speed, *(f"{name}={value}" for name, value in metrics.items())]
            log.debug("%s %s", self._stage, " ".join(fields))
            self._logged_time, self._logged_count = time.monotonic(), count

    def _fit_metrics(self, metrics: dict[str, str]) -> str:
        """Omit metrics, the learning rate first, until the remaining time fits on the line."""
        width = max(self._bar.ncols or 0, 0) or 80
        available_width = width - RESERVED_WIDTH - len(self._stage) - len(self._unit)
        fields = {name: f"{name}={value}" for name, value in metrics.items()}
        while fields and sum(len(field) + 2 for field in fields.values()) > available_width:
            del fields["alpha" if "alpha" in fields else next(reversed(fields))]
        return ", ".join(fields.values())


@contextmanager
def track_progress(
    stage: str, unit: str, total: int | None = None, initial: int = 0
) -> Iterator[Progress]:
    """Report on a stage, if the `w2v` logger is at the DEBUG level."""
    is_terminal = sys.stderr and not sys.stderr.closed and sys.stderr.isatty()
    if _listener.get() or not (log.isEnabledFor(logging.DEBUG) and is_terminal):
        yield Progress(stage, unit, total, initial, None)
        return

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # or tqdm starts a thread that outlives the bar

    bar = Bar(
        desc=stage,
        total=total,
        initial=initial,
        unit=f" {unit}",
        unit_scale=True,
        bar_format=BAR_FORMAT if total else None,
        dynamic_ncols=True,
        leave=False,
    )
    with bar, logging_redirect_tqdm([logging.getLogger("w2v")]):
        yield Progress(stage, unit, total, initial, bar)
