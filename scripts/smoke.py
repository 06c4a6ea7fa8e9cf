"""Runs the main jobs on the sample with an installed w2v, and fails on any warning.

Usage: python scripts/smoke.py [EMULATOR...]
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SAMPLE = Path(__file__).resolve().parent.parent / "data"
CORPUS, QUESTIONS = SAMPLE / "synthetic-corpus.txt", SAMPLE / "synthetic-questions.txt"
MIN_ACCURACY = 90
IMPORT_COMPILED_MODULES = """
import importlib, pathlib, w2v
root = pathlib.Path(w2v.__file__).parent
for stub in root.rglob("*.pyi"):
    importlib.import_module(".".join(stub.relative_to(root.parent).with_suffix("").parts))
"""


def run_python(*command: object) -> str:
    command_line = [*sys.argv[1:], sys.executable, "-W", "error", *map(str, command)]
    return subprocess.check_output(command_line, text=True).strip()


def run_w2v(*arguments: object) -> str:
    return run_python(Path(sys.executable).with_name("w2v"), *arguments)


def main() -> None:
    run_python("-c", IMPORT_COMPILED_MODULES)
    source = ["-train", CORPUS, "-debug", 0]
    run_w2v("build-vocab", *source, "-output", "vocab.zst")
    run_w2v("phrases", *source, "-output", "joined.txt")
    run_w2v("train", *source, "-read-vocab", "vocab.zst", "-seed", 1, "-save-model", "model")
    run_w2v("convert", "model", "vectors.txt")
    assert len(run_w2v("distance", "vectors.txt", "paris", "-top", 3).splitlines()) == 3
    assert "\tqueen\t" in run_w2v("analogy", "vectors.txt", "man", "woman", "king", "-top", 1)
    scores = run_w2v(
        "eval-questions", "model", "-questions", QUESTIONS, "-format", "json", "-debug", 0
    )
    accuracy = json.loads(scores)["accuracy"]
    print(f"{run_w2v('--version')} answers {accuracy:.1f}% of the analogies")
    assert accuracy > MIN_ACCURACY


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
