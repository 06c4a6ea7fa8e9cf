"""`train` beside gensim on the longer text that $LARGE names, once each.

$ONLY, a regular expression, selects rows by name.
"""

import os
import re
from pathlib import Path

from scripts.bench import peers
from scripts.bench.datasets import get_env_paths
from scripts.bench.measure import compare
from scripts.bench.training import CBOW, SKIP_GRAM


def run(corpus: Path, scratch: Path) -> None:
    output = scratch / "vectors.bin"
    for text in get_env_paths("LARGE"):
        for name, flags in {"CBOW": CBOW, "skip-gram": SKIP_GRAM}.items():
            if re.search(os.environ.get("ONLY", ""), name):
                w2v_run, w2v_accuracy = (
                    peers.train_w2v(text, output, flags),
                    peers.compute_accuracy(output),
                )
                peer_run = peers.train_gensim(text, output, flags)
                note = f"accuracy {w2v_accuracy:.1f}, gensim {peers.compute_accuracy(output):.1f}"
                compare(name, w2v_run, "gensim", peer_run, note)
