"""`train` beside gensim. Set $QUESTIONS to get accuracies, which come from the timed runs."""

import os
from pathlib import Path
from statistics import mean
from unittest.mock import patch

from scripts.bench import peers
from scripts.bench.measure import Measurement, compare
from scripts.bench.peers import Flags
from w2v.runtime.kernel import list_supported_kernels

CBOW, SKIP_GRAM = {"size": 300}, {"size": 300, "cbow": 0}
CASES: dict[str, Flags] = {
    "CBOW": CBOW,
    "skip-gram": SKIP_GRAM,
    "CBOW, tree only": {"size": 300, "hs": 1, "negative": 0},
    "skip-gram, tree only, one epoch": {**SKIP_GRAM, "hs": 1, "negative": 0, "iter": 1},
    "CBOW, -size 100": {"size": 100},
    "skip-gram, fixed window, one epoch": {"cbow": 0, "fixed_window": 1, "iter": 1},
    "classic demo, one epoch": {
        "size": 200,
        "window": 8,
        "negative": 25,
        "sample": 1e-4,
        "iter": 1,
    },
}
SEEDS = (1, 2, 3)


def measure_seeds(corpus: Path, output: Path, flags: Flags) -> tuple[Measurement, str]:
    """The run of median time, and the mean accuracy."""
    runs, accuracies = [], []
    for seed in SEEDS:
        runs.append(peers.train_w2v(corpus, output, {**flags, "seed": seed}))
        accuracies.append(peers.compute_accuracy(output))
    median = sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
    return median, f"accuracy {mean(accuracies):.1f} ({', '.join(f'{a:.1f}' for a in accuracies)})"


def run(corpus: Path, scratch: Path) -> None:
    output = scratch / "vectors.bin"
    for name, flags in CASES.items():
        peer_run = peers.train_gensim(corpus, output, flags)
        peer_accuracy = peers.compute_accuracy(output)
        hogwild, note = measure_seeds(corpus, output, flags)
        compare(name, hogwild, "gensim", peer_run, f"{note}, gensim {peer_accuracy:.1f}")

        if flags is CBOW:
            repeatable, note = measure_seeds(corpus, output, {**flags, "repeatable": 1})
            compare("  -repeatable 1", repeatable, "Hogwild", hogwild, note)
            compare(
                "  all threads",
                hogwild,
                "one   ",
                peers.train_w2v(corpus, output, {**flags, "threads": 1}),
            )
        if flags in (CBOW, SKIP_GRAM):
            classic = peers.train_w2v(corpus, output, {**flags, "algorithm": "classic"})
            note = f"accuracy {peers.compute_accuracy(output):.1f}"
            compare("  -algorithm classic", classic, "gensim", peer_run, note)
        if flags in (CBOW, SKIP_GRAM) and "avx2" in list_supported_kernels()[1:]:
            with patch.dict(os.environ, W2V_KERNEL="avx2"):
                compare("  AVX2 kernel", peers.train_w2v(corpus, output, flags), "gensim", peer_run)
