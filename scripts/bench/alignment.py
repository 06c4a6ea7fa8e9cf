"""`align` at a million words beside gensim and SciPy, and the overlap of independent lists.

The overlap compares the first 1.5 million words of CORPUS with those of the text that OTHER names,
or else with CORPUS's next 1.5 million. OVERLAP_ONLY=1 skips the timing.
"""

import os
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np

from scripts.bench.datasets import get_env_paths
from scripts.bench.measure import W2V, compare, measure, measure_peer
from w2v import WordVectors, align, train
from w2v.io import stream_lines

WORDS, SIZE = 1_000_000, 300
EXCERPT_WORDS, PAIR_COUNT = 1_500_000, 6

GENSIM = """
import sys
import numpy as np
from gensim.models import KeyedVectors
from scipy.linalg import orthogonal_procrustes
source, target = (KeyedVectors.load_word2vec_format(path, binary=True) for path in sys.argv[1:3])
shared = [word for word in source.index_to_key if word in target]
first, second = (
    space.get_normed_vectors()[[space.key_to_index[word] for word in shared]]
    for space in (source, target)
)
rotation, _ = orthogonal_procrustes(first, second)
print([shared[row] for row in np.argsort(np.einsum("ij,ij->i", first @ rotation, second))[:20]])
source.vectors = source.vectors @ rotation
source.save_word2vec_format(sys.argv[3], binary=True)
"""


def write_excerpt(lines: Iterator[str], path: Path) -> None:
    word_count = 0
    with path.open("w", errors="surrogateescape") as file:
        while word_count < EXCERPT_WORDS and (line := next(lines, None)) is not None:
            print(line, file=file)
            word_count += len(line.split())


def print_overlaps(pairs: list[tuple[WordVectors, WordVectors]], label: str) -> None:
    """The mean overlap of the top 20, over all lists that have no run in common."""
    for size, label_suffix in (1, "one pair"), (3, "three pairs"):
        lists = {
            group: align(*pairs[group[0]], replicates=[pairs[i] for i in group[1:]]).scores.keys()
            for group in combinations(range(len(pairs)), size)
        }
        overlaps = [len(lists[a] & lists[b]) for a, b in combinations(lists, 2) if not {*a} & {*b}]
        result = f"{np.mean(overlaps):.1f} of 20 ({min(overlaps)} to {max(overlaps)})"
        print(f"overlap, {label}, {label_suffix}: {result}", flush=True)


def run(corpus: Path, scratch: Path) -> None:
    lines, first, second = stream_lines(corpus), scratch / "first.txt", scratch / "second.txt"
    write_excerpt(lines, first)
    write_excerpt(next(map(stream_lines, get_env_paths("OTHER")), lines), second)
    for preset in None, "fast":
        pairs = [
            (train(first, preset=preset, seed=seed), train(second, preset=preset, seed=seed + 1))
            for seed in range(1, 2 * PAIR_COUNT, 2)
        ]
        print_overlaps(pairs, preset or "defaults")
    if not os.environ.get("OVERLAP_ONLY"):
        compare_times(scratch)


def compare_times(scratch: Path) -> None:
    random, words = np.random.default_rng(0), [f"w{rank}" for rank in range(WORDS)]
    *inputs, output = (scratch / f"{name}.bin" for name in ("source", "target", "aligned"))
    for path in inputs:
        WordVectors(words, random.random((WORDS, SIZE), np.float32)).save(path, binary=True)
    w2v_run = measure(*W2V, "align", *inputs, "-output", output, "-binary", 1)
    compare(f"align, {WORDS:,} x {SIZE}", w2v_run, "gensim", measure_peer(GENSIM, *inputs, output))
