"""Default settings on small vectors, little text and few distinct tokens, beside gensim.

Baskets and walks are synthetic, and score the fraction of nearest neighbours in the true group.
The text is the corpus's first million words, and scores on the first file of $PAIRS.
"""

from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import mean

import numpy as np

from scripts.bench.datasets import get_env_paths
from scripts.peer import Gensim
from w2v import TrainSettings, WordVectors, evaluate_pairs, train

Lines = list[list[str]]
Score = Callable[[WordVectors], float]

SEEDS = (1, 2, 3)
TEXT_WORDS = 10**6


def count_groups(token_count: int) -> int:
    return max(4, token_count // 25)


def generate_baskets(token_count: int) -> Lines:
    """Items of one group, some far more popular than others, mixed with uniform noise."""
    random, group_count = np.random.default_rng(token_count), count_groups(token_count)
    weights = 1 / np.arange(1, token_count // group_count + 1)
    items = (
        random.choice(len(weights), (40 * token_count, 8), p=weights / weights.sum()) * group_count
    )
    items += random.integers(group_count, size=(len(items), 1))
    is_noise = random.random(items.shape) < 0.6
    items[is_noise] = random.integers(token_count, size=is_noise.sum())
    lines: Lines = items.astype(str).tolist()
    return lines


def generate_walks(token_count: int) -> Lines:
    """Random walks on a graph in which half of the edges stay within a group."""
    random, group_count = np.random.default_rng(token_count), count_groups(token_count)
    nodes = np.arange(token_count)
    within = (
        random.integers(token_count // group_count, size=(token_count, 3)) * group_count
        + nodes[:, None] % group_count
    )
    edges = np.zeros((token_count, token_count), bool)
    edges[
        nodes[:, None], np.hstack([within, random.integers(token_count, size=(token_count, 3))])
    ] = True
    neighbors = [np.flatnonzero(row) for row in edges | edges.T]
    lines = []
    for start in random.permutation(np.repeat(nodes, 10)):
        walk = [start]
        for choice in random.random(39):
            walk.append(neighbors[walk[-1]][int(choice * len(neighbors[walk[-1]]))])
        lines.append(list(map(str, walk)))
    return lines


def create_purity_scorer(token_count: int) -> Score:
    def score(vectors: WordVectors) -> float:
        group_count = count_groups(token_count)
        vectors = vectors.select([word for word in vectors if word.isdigit()])
        return mean(
            int(neighbor.word) % group_count == int(word) % group_count
            for word in vectors
            for neighbor in vectors.nearest(word, top=min(10, token_count // group_count - 1))
        )

    return score


def generate_cases(corpus: Path) -> Iterator[tuple[str, Lines, int, Score]]:
    generators = {"baskets": generate_baskets, "walks": generate_walks}
    for (name, generate), token_count in product(generators.items(), (20, 100, 500)):
        yield (
            f"{name} of {token_count} tokens",
            generate(token_count),
            100,
            create_purity_scorer(token_count),
        )
    if pairs := next(iter(get_env_paths("PAIRS")), None):
        with corpus.open(encoding="utf-8") as text:
            lines = [line.split() for line in text.readlines(20 * TEXT_WORDS)]
        lines = lines[: np.searchsorted(np.cumsum(list(map(len, lines))), TEXT_WORDS)]
        for size in (2, 10, 25, 50, 100):
            yield f"text, -size {size}", lines, size, lambda v: evaluate_pairs(v, pairs).spearman


def train_gensim(lines: Lines, settings: TrainSettings) -> WordVectors:
    rates = {"alpha": settings.rate, "min_alpha": settings.rate * 1e-4}
    options = {
        "vector_size": settings.size,
        "sg": int(not settings.cbow),
        "seed": settings.seed,
        "workers": 1,
    }
    with Gensim() as peer:
        peer.run("kv = Word2Vec(lines, **options).wv", lines=lines, options=rates | options)
        return WordVectors(*peer.evaluate("kv.index_to_key, kv.vectors"))


def run(corpus: Path, scratch: Path) -> None:
    for (name, lines, size, score), cbow in product(generate_cases(corpus), (True, False)):
        all_settings = [TrainSettings(size=size, cbow=cbow, seed=seed) for seed in SEEDS]
        serial_score, parallel_score = (
            mean(score(train(lines, s, threads=n)) for s in all_settings) for n in (1, 12)
        )
        peer_score = mean(score(train_gensim(lines, settings)) for settings in all_settings)
        print(
            f"{name:<22} {'CBOW' if cbow else 'skip-gram':<9}"
            f"  w2v {serial_score:.3f}  on 12 threads {parallel_score:.3f}"
            f"  gensim {peer_score:.3f}",
            flush=True,
        )
