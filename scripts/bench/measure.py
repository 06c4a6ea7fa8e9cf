"""Times whole processes."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts.peer import PEER_PYTHON

W2V = [sys.executable, "-m", "w2v"]

# A child's peak memory starts at its parent's, so a small process in between starts the command.
TIMER_PROGRAM = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
process = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, check=True)
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6
json.dump([seconds, peak, process.stdout.decode(errors="replace")], sys.stdout)
"""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_mb: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.peak_mb:6.0f} MB"


def measure(*command: object, stdin: Path | None = None) -> Measurement:
    """Run a command, and return its wall time, peak memory and output."""
    with open(stdin or "/dev/null", "rb") as source:
        command_line = [sys.executable, "-S", "-c", TIMER_PROGRAM, *map(str, command)]
        return Measurement(*json.loads(subprocess.check_output(command_line, stdin=source)))


def measure_python(program: str, *arguments: object) -> Measurement:
    """Run a Python program, which finds `arguments` in `sys.argv[1:]`."""
    return measure(sys.executable, "-c", program, *arguments)


def measure_peer(program: str, *arguments: object) -> Measurement:
    """Run a Python program in the peers' environment."""
    return measure(PEER_PYTHON, "-I", "-c", program, *arguments)


def compare(
    label: str, w2v_run: Measurement, peer: str, peer_run: Measurement, note: str = ""
) -> None:
    ratio = peer_run.seconds / w2v_run.seconds
    print(f"{label:<34} w2v {w2v_run}   {peer} {peer_run}  {ratio:5.1f}x  {note}", flush=True)
