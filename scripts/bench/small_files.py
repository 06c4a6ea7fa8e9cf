"""The size and the accuracy of a model with subwords, at each precision.

Without $QUESTIONS, it gives only the sizes.
"""

import os
from pathlib import Path

from scripts.bench.measure import W2V, measure
from w2v import WordVectors, evaluate_analogies
from w2v.vectors.formats.precision import PRECISIONS

THRESHOLD = 30_000


def run(corpus: Path, scratch: Path) -> None:
    model, questions = scratch / "model.w2v", os.environ.get("QUESTIONS")
    flags = "-size", 300, "-smooth", 0.45, "-maxn", 6, "-debug", 0
    measure(*W2V, "train", "-train", corpus, *flags, "-save-model", model)
    for precision in PRECISIONS:
        converted = scratch / f"{precision}.w2v"
        measurement = measure(*W2V, "convert", model, converted, "-precision", precision)
        line = f"{precision:<8} {converted.stat().st_size / 1e6:7.1f} MB, written in {measurement}"
        if questions:
            scores = evaluate_analogies(WordVectors.load(converted), questions, THRESHOLD)
            line += f"   accuracy {scores.total.accuracy:.2f}"
        print(line, flush=True)
