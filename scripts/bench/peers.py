"""Trains w2v, gensim and fastText from the same classic flags, and scores what they write."""

import json
import os
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from scripts.bench.measure import W2V, Measurement, measure, measure_peer
from w2v import TrainSettings, WordVectors, evaluate_analogies
from w2v.evaluation.analogies import AnalogyScores
from w2v.runtime.resources import count_usable_cores
from w2v.word2vec.presets import apply_overrides

Flags = Mapping[str, int | float | str]

THRESHOLD = 30_000

GENSIM = """
import json, sys
from gensim.models import Word2Vec
model = Word2Vec(corpus_file=sys.argv[1], **json.loads(sys.argv[3]))
model.wv.save_word2vec_format(sys.argv[2], binary=True)
"""
FASTTEXT = """
import json, sys, fasttext
model = fasttext.train_unsupervised(sys.argv[1], verbose=0, **json.loads(sys.argv[3]))
words = model.get_words()
with open(sys.argv[2], "wb") as output:
    output.write(b"%d %d\\n" % (len(words), model.get_dimension()))
    for word in words:
        output.write(word.encode() + b" " + model.get_word_vector(word).tobytes())
"""


def train_w2v(corpus: Path, output: Path, flags: Flags) -> Measurement:
    """On Hogwild threads, unless the flags say otherwise."""
    all_flags = {"repeatable": 0, "binary": 1, "debug": 0, **flags}.items()
    arguments = chain.from_iterable(
        (f"-{name.replace('_', '-')}", value) for name, value in all_flags
    )
    return measure(*W2V, "train", "-train", corpus, "-output", output, *arguments)


def train_gensim(corpus: Path, output: Path, flags: Flags) -> Measurement:
    settings = apply_overrides(TrainSettings(), **flags)  # type: ignore[arg-type]
    options = {
        "vector_size": settings.size,
        "sg": int(not settings.cbow),
        "hs": int(settings.hs),
        "negative": settings.negative,
        "window": settings.window,
        "shrink_windows": not settings.fixed_window,
        "sample": settings.sample,
        "epochs": settings.iter,
        "min_count": settings.min_count,
        "alpha": settings.rate,
        "min_alpha": settings.rate * 1e-4,
        "seed": settings.effective_seed,
        "workers": settings.threads or count_usable_cores(),
    }
    return measure_peer(GENSIM, corpus, output, json.dumps(options))


def train_fasttext(corpus: Path, output: Path, flags: Flags) -> Measurement:
    settings = apply_overrides(TrainSettings(), **flags)  # type: ignore[arg-type]
    options = {
        "model": "cbow" if settings.cbow else "skipgram",
        "dim": settings.size,
        "neg": settings.negative,
        "ws": settings.window,
        "t": settings.sample,
        "epoch": settings.iter,
        "minCount": settings.min_count,
        "lr": settings.rate,
        "minn": settings.minn,
        "maxn": settings.maxn,
        "bucket": settings.bucket,
        "thread": settings.threads or count_usable_cores(),
    }
    return measure_peer(FASTTEXT, corpus, output, json.dumps(options))


def score_analogies(vectors: Path | WordVectors) -> AnalogyScores | None:
    """The scores on $QUESTIONS, if that is set."""
    if not (questions := os.environ.get("QUESTIONS")):
        return None
    loaded = WordVectors.load(vectors, THRESHOLD) if isinstance(vectors, Path) else vectors
    return evaluate_analogies(loaded, questions, THRESHOLD)


def compute_accuracy(vectors: Path | WordVectors) -> float:
    scores = score_analogies(vectors)
    return scores.total.accuracy if scores else float("nan")
