"""The main thread's fraction of the processor time, which caps what more cores can gain."""

from pathlib import Path

from scripts.bench.datasets import get_env_paths
from scripts.bench.measure import measure_python

PROGRAM = """
import time
from w2v.cli import main
try:
    main()
finally:
    print(time.thread_time(), time.process_time())
"""
CASES = {"CBOW": ("-size", 300), "-preset fast": ("-preset", "fast")}


def run(corpus: Path, scratch: Path) -> None:
    """On $LARGE, if that names a longer text."""
    text, *_ = *get_env_paths("LARGE"), corpus
    train = "train", "-train", text, "-output", scratch / "vectors.bin", "-binary", 1, "-debug", 0
    for name, flags in CASES.items():
        main_time, total_time = map(float, measure_python(PROGRAM, *train, *flags).output.split())
        print(
            f"{name:<34} {main_time:.2f} of {total_time:.1f} s, {main_time / total_time:.1%}",
            flush=True,
        )
