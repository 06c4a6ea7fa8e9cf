import logging
import os
import pty
import re
import termios

import pytest

from w2v.runtime.progress import track_progress

TRAINING_METRICS = {"epoch": "12/3000", "alpha": "0.049000", "loss": "2.3456"}


@pytest.mark.parametrize(
    ("width", "stage", "unit", "metrics", "expected_names"),
    [
        (120, "training", "words", TRAINING_METRICS, ["epoch", "alpha", "loss"]),
        (80, "training", "words", TRAINING_METRICS, ["epoch", "loss"]),
        (60, "training", "words", TRAINING_METRICS, []),
        (80, "training", "tokens", {"loss": "10.123"}, ["loss"]),
        (80, "reading 10-grams", "n-grams", {}, []),
    ],
)
def test_the_line_fits_the_terminal(
    monkeypatch, caplog, width, stage, unit, metrics, expected_names
):
    caplog.set_level(logging.DEBUG, "w2v")
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, width))
    with open(controller, "rb") as screen, open(terminal, "w") as stream:
        monkeypatch.setattr("sys.stderr", stream)
        with track_progress(stage, unit, total=10**8) as meter:
            meter.update(1000, **metrics)
            line = str(meter._bar)
        assert os.read(screen.fileno(), 4096).startswith(f"\r{stage}".encode())
        monkeypatch.undo()
    assert len(line) < width
    assert re.search(r"%\|.{5,}\| .* left$", line)
    assert re.findall(r"(\w+)=", line) == expected_names
