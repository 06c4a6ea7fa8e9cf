"""Whether seeded runs end with the same bytes under load, and after kills at random moments."""

import hashlib
import random
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from scripts.bench.measure import W2V, measure

KILLS, LOADED_RUNS = 20, 5


def run(corpus: Path, scratch: Path) -> None:
    output = scratch / "vectors.bin"
    train = [*W2V, "train", "-train", str(corpus), "-output", str(output)]
    train += [
        "-size",
        "50",
        "-iter",
        "3",
        "-binary",
        "1",
        "-seed",
        "1",
        "-threads",
        "4",
        "-debug",
        "0",
    ]

    def compute_checksum() -> str:
        return hashlib.sha256(output.read_bytes()).hexdigest()

    seconds, expected, checksums = measure(*train).seconds, compute_checksum(), set()
    with ExitStack() as stack:
        load = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
        stack.callback(load.kill)
        for _ in range(LOADED_RUNS):
            measure(*train)
            checksums.add(compute_checksum())
    print(f"{LOADED_RUNS} runs on a loaded machine: {len(checksums | {expected})} checksum(s)")

    checkpoint, rng, kill_count, matches = scratch / "run.ckpt", random.Random(0), 0, []
    train += ["-checkpoint", str(checkpoint), "-checkpoint-interval", "0"]
    while kill_count < KILLS or checkpoint.exists():
        try:
            timeout = rng.uniform(0.05, 0.4) * seconds if kill_count < KILLS else None
            subprocess.run(train, timeout=timeout, check=True)
        except subprocess.TimeoutExpired:  # it sends SIGKILL
            kill_count += 1
        else:
            matches.append(compute_checksum() == expected)
            checkpoint.unlink()
    print(f"{kill_count} kills: {sum(matches)} of {len(matches)} finished runs have the same bytes")
