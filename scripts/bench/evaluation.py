"""eval-questions and eval-pairs beside gensim, on vectors trained on the corpus.

The questions are those of $QUESTIONS, or else generated in the shape of questions-words.txt.
"""

import json
import os
import random
from itertools import permutations
from pathlib import Path

from scripts.bench.measure import W2V, Measurement, compare, measure
from scripts.bench.vectors import SIZE, measure_gensim
from w2v import WordVectors

THRESHOLD = 30_000
SECTIONS, PAIRS_PER_SECTION, RATED_PAIRS = 14, 30, 3000

ANALOGIES = f"""
total = vectors.evaluate_word_analogies(sys.argv[2], restrict_vocab={THRESHOLD})[1][-1]
print(len(total["correct"]), len(total["correct"]) + len(total["incorrect"]))
"""
PAIRS = "print(vectors.evaluate_word_pairs(sys.argv[2])[1][0])"


def train(corpus: Path, scratch: Path) -> Path:
    vectors = scratch / "vectors.bin"
    flags = ["-size", SIZE, "-iter", 2, "-binary", 1, "-debug", 0]
    measure(*W2V, "train", "-train", corpus, "-output", vectors, *flags)
    return vectors


def make_questions(path: Path, words: list[str]) -> Path:
    rng, lines = random.Random(0), []
    for section in range(SECTIONS):
        pairs = [" ".join(rng.sample(words, 2)) for _ in range(PAIRS_PER_SECTION)]
        lines += [f": section{section}", *map(" ".join, permutations(pairs, 2))]
    path.write_text("\n".join(lines), "utf-8")
    return path


def make_pairs(path: Path, words: list[str]) -> Path:
    rng = random.Random(0)
    rows = ([*rng.sample(words, 2), f"{rng.random():.2f}"] for _ in range(RATED_PAIRS))
    path.write_text("\n".join(map("\t".join, rows)), "utf-8")
    return path


def score_questions(vectors: Path, questions: Path) -> None:
    flags = ["-questions", questions, "-format", "json", "-debug", 0]
    w2v_run = measure(*W2V, "eval-questions", vectors, THRESHOLD, *flags)
    peer_run = measure_gensim(ANALOGIES, vectors, questions)
    result, (right, scored, seconds) = json.loads(w2v_run.output), peer_run.output.split()
    note = f"right {result['right']} of {result['scored']}, gensim {right} of {scored}"
    compare("eval-questions", w2v_run, "gensim", peer_run, note)
    without_loading = Measurement(float(seconds), peer_run.peak_mb, "")
    compare("eval-questions", w2v_run, "gensim", without_loading, "gensim after loading")


def score_pairs(vectors: Path, pairs: Path) -> None:
    w2v_run = measure(*W2V, "eval-pairs", vectors, pairs, "-format", "json")
    peer_run = measure_gensim(PAIRS, vectors, pairs)
    spearman = json.loads(w2v_run.output)["spearman"]
    note = f"Spearman {spearman:.4f}, gensim {float(peer_run.output.split()[0]):.4f}"
    compare("eval-pairs", w2v_run, "gensim", peer_run, note)


def run(corpus: Path, scratch: Path) -> None:
    vectors = train(corpus, scratch)
    words = list(filter(str.isalpha, WordVectors.load(vectors, THRESHOLD)))
    questions = os.environ.get("QUESTIONS") or make_questions(scratch / "questions.txt", words)
    score_questions(vectors, Path(questions))
    score_pairs(vectors, make_pairs(scratch / "pairs.tsv", words))
