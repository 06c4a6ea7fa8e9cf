"""Usage: python -m scripts.bench CORPUS [TOPIC...]"""

import argparse
import pkgutil
import subprocess
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from scripts.bench.measure import W2V

HELPERS = {"__main__", "datasets", "measure", "neural_torch", "peers", "tagger_torch"}
TOPICS = sorted({m.name for m in pkgutil.iter_modules([str(Path(__file__).parent)])} - HELPERS)

parser = argparse.ArgumentParser(description="Time w2v beside its peers. Run nothing else.")
parser.add_argument("corpus", type=Path, help="a plain text file")
parser.add_argument("topics", nargs="*", help=f"any of {', '.join(TOPICS)}; all by default")
arguments = parser.parse_args()
if unknown := set(arguments.topics) - set(TOPICS):
    parser.error(f"no such topic: {', '.join(unknown)}")

subprocess.run([*W2V, "--version"], check=True)
failed = []
for topic in arguments.topics or TOPICS:
    print(f"\n## {topic}\n", flush=True)
    started = time.monotonic()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            import_module(f"scripts.bench.{topic}").run(arguments.corpus.resolve(), Path(scratch))
    except Exception:  # a missed target or a missing peer must not abort the remaining topics
        traceback.print_exc()
        failed.append(topic)
    print(f"({time.monotonic() - started:.0f} s)", flush=True)
if failed:
    sys.exit(f"These topics failed: {', '.join(failed)}")
