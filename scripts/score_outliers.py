"""Scores odd-one-out on the 8-8-8 set of Camacho-Collados and Navigli (2016).

Usage: python -m scripts.score_outliers VECTORS DIRECTORY

Each file of DIRECTORY lists a group's members, an empty line, and outliers. A test is all the
members and one outlier. An entry such as Real_Madrid that has no vector gets the mean of its known
words, and a test that still lacks a vector counts as wrong.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from w2v import SentenceEncoder, WordVectors


def compute_outlier_positions(encoder: SentenceEncoder, file: Path) -> Iterator[float | None]:
    """For each test, the fraction of members that are more central than the outlier."""
    members, outliers = (part.split() for part in file.read_text("utf-8").strip().split("\n\n"))
    for outlier in outliers:
        entries = [*members, outlier]
        entry_vectors, word_means = (
            encoder.embed(entries),
            encoder.embed(e.replace("_", " ") for e in entries),
        )
        rows = np.where(entry_vectors.any(axis=1, keepdims=True), entry_vectors, word_means)
        if not rows.any(axis=1).all():
            yield None
            continue
        furthest_first = [word for word, _ in WordVectors(entries, rows).centrality(entries)]
        yield 1 - furthest_first.index(outlier) / len(members)


def main(vectors: str, directory: str) -> None:
    encoder = SentenceEncoder(WordVectors.load(vectors))
    positions = [
        p
        for file in sorted(Path(directory).glob("*.txt"))
        for p in compute_outlier_positions(encoder, file)
    ]
    scored = [position for position in positions if position is not None]
    print(f"Tests in which every entry has a vector: {len(scored)} of {len(positions)}")
    print(
        f"Accuracy: {scored.count(1) / len(positions):.1%} ({scored.count(1)} / {len(positions)})"
    )
    print(f"Outlier position percentage: {sum(scored) / len(positions):.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
