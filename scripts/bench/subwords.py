"""Subwords beside fastText's PyPI build, at fastText's defaults. $QUESTIONS gives accuracies."""

from pathlib import Path

from scripts.bench import peers
from scripts.bench.measure import compare
from scripts.bench.peers import Flags

DEFAULTS: Flags = {"size": 100, "sample": 1e-4, "alpha": 0.05, "minn": 3, "maxn": 6}


def run(corpus: Path, scratch: Path) -> None:
    output = scratch / "vectors.bin"
    for name, cbow in (("CBOW with subwords", 1), ("skip-gram with subwords", 0)):
        flags = {**DEFAULTS, "cbow": cbow}
        peer_run, peer_accuracy = (
            peers.train_fasttext(corpus, output, flags),
            peers.compute_accuracy(output),
        )
        w2v_run = peers.train_w2v(corpus, output, flags)
        note = f"accuracy {peers.compute_accuracy(output):.1f}, fastText {peer_accuracy:.1f}"
        compare(name, w2v_run, "fastText", peer_run, note)
