"""An update beside gensim's, and what `-init` keeps of a model as text is added.

It needs 11 million words, and the second part needs $QUESTIONS.
"""

import os
from pathlib import Path

import numpy as np

from scripts.bench.measure import W2V, compare, measure, measure_peer
from w2v import WordVectors, evaluate_analogies, train, train_model
from w2v.vectors.geometry import compute_row_cosines

FIRST_WORDS, ADDED_WORDS, UPDATES = 4_000_000, 1_100_000, 6
SCORED_WORDS = 15_000
MODELS = {"-preset best": {"preset": "best"}, "CBOW": {}, "skip-gram": {"cbow": False}}

GENSIM_FIRST = """
import sys
from gensim.models import Word2Vec
Word2Vec(corpus_file=sys.argv[1], vector_size=300, epochs=1).save(sys.argv[2])
"""
GENSIM_UPDATE = """
import os, sys
from gensim.models import Word2Vec
model = Word2Vec.load(sys.argv[2])
model.workers = os.process_cpu_count()
model.build_vocab(corpus_file=sys.argv[1], update=True)
model.train(corpus_file=sys.argv[1], total_words=model.corpus_total_words, epochs=5)
model.save(sys.argv[2])
"""


def split_corpus(corpus: Path, scratch: Path) -> list[Path]:
    parts = [scratch / f"part{number}" for number in range(UPDATES + 1)]
    with corpus.open("rb") as lines:
        for part in parts:
            remaining_words = FIRST_WORDS if part == parts[0] else ADDED_WORDS
            with part.open("wb") as output:
                while remaining_words > 0 and (line := lines.readline()):
                    output.write(line)
                    remaining_words -= len(line.split())
    return parts


def print_scores(label: str, vectors: WordVectors, first: WordVectors) -> None:
    accuracy = evaluate_analogies(vectors, os.environ["QUESTIONS"], SCORED_WORDS).total.accuracy
    cosine = np.mean(
        compute_row_cosines(vectors.vectors[:SCORED_WORDS], first.vectors[:SCORED_WORDS])
    )
    print(f"{label:<42} accuracy {accuracy:5.1f}  cosine {cosine:.3f}", flush=True)


def time_update(old_text: Path, new_text: Path, scratch: Path) -> None:
    w2v_path, peer_path = scratch / "model.w2v", scratch / "model.gensim"
    training = [*W2V, "train", "-save-model", w2v_path, "-debug", 0, "-train"]
    measure(*training, old_text, "-size", 300, "-iter", 1)
    measure_peer(GENSIM_FIRST, old_text, peer_path)
    update = measure(*training, new_text, "-init", w2v_path, "-iter", 5)
    compare(
        "load, update and save", update, "gensim", measure_peer(GENSIM_UPDATE, new_text, peer_path)
    )


def run(corpus: Path, scratch: Path) -> None:
    old_text, *added = split_corpus(corpus, scratch)
    time_update(old_text, added[0], scratch)
    if "QUESTIONS" not in os.environ:
        print("Set QUESTIONS to score updates")
        return
    for name, flags in MODELS.items():
        model = train_model(old_text, size=100, **flags)  # type: ignore[arg-type]
        first = model.vectors()
        print_scores(name, first, first)
        for scale in (0.01, 1, 100):
            scaled = WordVectors(first.words, first.vectors * np.float32(scale))
            print_scores(
                f"  one update from its vectors times {scale}", train(added[0], init=scaled), first
            )
        print_scores("  all six texts at once, from the model", train(added, init=model), first)
        for text in added:
            model = train_model(text, init=model)
        print_scores("  six updates from the model", model.vectors(), first)
