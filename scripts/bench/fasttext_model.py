"""The first answer from a fastText model of 2.4 GB, beside gensim. Words and values are random."""

from pathlib import Path

import numpy as np

from scripts.bench.measure import W2V, compare, measure, measure_peer
from w2v.vectors.formats import fasttext

WORDS, BUCKETS, SIZE = 500_000, 1_000_000, 300
KNOWN_WORD, UNSEEN_WORD = "paris", "parisian"

GENSIM = """
import sys
from gensim.models.fasttext import load_facebook_vectors
vectors = load_facebook_vectors(sys.argv[1])
print(vectors.{})
"""
QUESTIONS = {
    "distance": ([UNSEEN_WORD], f"most_similar({UNSEEN_WORD!r}, topn=40)"),
    "similarity": ([KNOWN_WORD, UNSEEN_WORD], f"similarity({KNOWN_WORD!r}, {UNSEEN_WORD!r})"),
}


def make_model(path: Path) -> Path:
    """With the n-grams of fastText's Wikipedia models, and words of 4 to 12 letters."""
    random, words = np.random.default_rng(0), {KNOWN_WORD: 1}
    while len(words) < WORDS:
        letters = random.integers(ord("a"), ord("z") + 1, random.integers(4, 13), np.uint8)
        words[letters.tobytes().decode()] = 1
    arguments = fasttext.Arguments(
        dim=SIZE,
        ws=5,
        epoch=5,
        min_count=1,
        neg=5,
        word_ngrams=1,
        loss=fasttext.NEGATIVE_SAMPLING,
        model=fasttext.SKIP_GRAM,
        bucket=BUCKETS,
        minn=3,
        maxn=6,
        lr_update_rate=100,
        t=1e-4,
    )
    inputs = random.random((WORDS + BUCKETS, SIZE), np.float32)
    inputs -= 0.5
    with path.open("wb") as file:
        fasttext.write_fasttext(file, arguments, list(words.items()), WORDS, inputs, inputs[:WORDS])
    return path


def run(corpus: Path, scratch: Path) -> None:
    model = make_model(scratch / "model.bin")
    for command, (words, call) in QUESTIONS.items():
        w2v_run = measure(*W2V, command, model, *words)
        compare(f"first {command}", w2v_run, "gensim", measure_peer(GENSIM.format(call), model))
