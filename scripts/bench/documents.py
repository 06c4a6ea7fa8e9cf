"""Document vectors beside TF-IDF, on short labelled texts and on the corpus's paragraphs.

$DOCUMENTS names a training and a test file, such as Banking77's: CSV with a header, a text and a
label. Their scores are the means of $SEED_COUNT seeds, by default 3.
"""

import csv
import os
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import w2v
from scripts.bench.datasets import get_env_paths
from w2v.sklearn import TextEmbedder

PARAGRAPH_COUNT, MIN_PARAGRAPH_WORDS = 5000, 40
TIMING_ROUNDS, QUERY_BATCH = 9, 1000


def find_nearest(queries: Any, library: Any) -> Any:
    queries, library = normalize(queries), normalize(library).T
    starts = range(0, queries.shape[0], QUERY_BATCH)
    scores = (queries[start : start + QUERY_BATCH] @ library for start in starts)
    return np.concatenate([np.ravel(batch.argmax(axis=1)) for batch in scores])


def read_labelled(path: Path) -> tuple[list[str], Any]:
    with path.open(encoding="utf-8", newline="") as file:
        _, *rows = csv.reader(file)
    return [row[0] for row in rows], np.array([row[1] for row in rows])


def compare_transform_times(embedder: TextEmbedder, tfidf: Any, texts: Sequence[str]) -> None:
    """The median CPU time of rounds that alternate between the two."""
    seconds: list[list[float]] = [[], []]
    for _ in range(TIMING_ROUNDS):
        for times, transformer in zip(seconds, (embedder, tfidf), strict=True):
            start = time.process_time()
            transformer.transform(texts)
            times.append(time.process_time() - start)
    own_ms, peer_ms = (1000 * median(times) for times in seconds)
    print(f"transform of {len(texts):,} texts on one thread: w2v {own_ms:.1f} ms,", end=" ")
    print(f"TfidfVectorizer {peer_ms:.1f} ms  {peer_ms / own_ms:.1f}x", flush=True)


def score_labelled(train_path: Path, test_path: Path) -> None:
    (texts, labels), (test_texts, test_labels) = map(read_labelled, (train_path, test_path))

    def score_transformer(transformer: Any) -> tuple[float, float, float]:
        start = time.process_time()
        rows = transformer.fit_transform(texts)
        seconds, test_rows = time.process_time() - start, transformer.transform(test_texts)
        classifier = LogisticRegression(alpha=1 / 30, max_iter=1000).fit(rows, labels)
        matches = labels[find_nearest(test_rows, rows)] == test_labels
        return 100 * classifier.score(test_rows, test_labels), 100 * matches.mean(), seconds

    seeds = range(1, 1 + int(os.environ.get("SEED_COUNT", "3")))
    embedders = [TextEmbedder(random_state=seed, threads=1) for seed in seeds]
    template = "{:<24} classification {:.2f}  nearest label {:.2f}  fit {:.1f} s"
    print(template.format("TF-IDF", *score_transformer(tfidf := TfidfVectorizer())))
    scores = list(map(score_transformer, embedders))
    for seed, row in zip(seeds, scores, strict=True):
        print(template.format(f"TextEmbedder, seed {seed}", *row))
    print(template.format("TextEmbedder, mean", *np.mean(scores, axis=0)))
    for sample in (test_texts, texts):
        compare_transform_times(embedders[0], tfidf, sample)


def score_halves(corpus: Path) -> None:
    """Each first half must find its own among all second halves. Fits see both, unpaired."""
    with corpus.open(encoding="utf-8") as lines:
        paragraphs = [line for line in lines if line.count(" ") + 1 >= MIN_PARAGRAPH_WORDS]
    order = np.random.default_rng(2).permutation(len(paragraphs))[:PARAGRAPH_COUNT]
    word_lists = [paragraphs[index].split() for index in order]
    texts = [" ".join(words[: len(words) // 2]) for words in word_lists]
    texts += [" ".join(words[len(words) // 2 :]) for words in word_lists]

    def print_score(name: str, rows: Any) -> None:
        matches = find_nearest(rows[: len(order)], rows[len(order) :]) == np.arange(len(order))
        print(f"second half of {len(order):,}, {name:<22} {100 * matches.mean():.1f}", flush=True)

    tfidf, embedder = TfidfVectorizer(), TextEmbedder(random_state=1, threads=1)
    print_score("TF-IDF", tfidf.fit_transform(texts))
    encoder = w2v.SentenceEncoder(w2v.train(corpus, preset="fast", seed=1))
    print_score("preset fast, mean", encoder.embed(texts))
    for pooling in ("sif", "idf"):
        print_score(f"preset fast, {pooling}", encoder.fitted(texts, pooling=pooling).embed(texts))
    print_score("TextEmbedder", embedder.fit_transform(texts))
    compare_transform_times(embedder, tfidf, texts)


def run(corpus: Path, scratch: Path) -> None:
    if paths := get_env_paths("DOCUMENTS"):
        score_labelled(*paths)
    score_halves(corpus)
