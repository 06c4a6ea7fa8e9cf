"""The data on which accuracy is judged: text of three lengths, graphs and sessions."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.special import expit

from scripts.bench.peers import Flags, compute_accuracy
from w2v import WordVectors, evaluate_next, evaluate_pairs
from w2v.io import open_input

Scores = dict[str, float]

TEXT_MILLIONS = (4, 17, 70)
TEXT_MODELS = frozendict[str, Flags](
    {"CBOW": {}, "skip-gram": {"cbow": 0}, "tree": {"hs": 1, "negative": 0}}
)
WALKS_PER_NODE, WALK_LENGTH = 10, 80
LABEL_SPLITS, NEWTON_STEPS = 3, 8


@dataclass(frozen=True)
class Dataset:
    name: str
    text: Path
    runs: Mapping[str, Flags]
    score: Callable[[WordVectors], Scores]


def get_env_paths(variable: str) -> list[Path]:
    return [Path(name) for name in os.environ.get(variable, "").split()]


def get_base_name(path: Path) -> str:
    return path.name.partition(".")[0]


def score_text_vectors(vectors: WordVectors) -> Scores:
    pairs = {
        get_base_name(file): evaluate_pairs(vectors, file).spearman
        for file in get_env_paths("PAIRS")
    }
    return {"analogies": compute_accuracy(vectors)} | {name: 100 * r for name, r in pairs.items()}


def generate_text_datasets(corpus: Path, scratch: Path) -> Iterator[Dataset]:
    """The first 4, 17 and 70 million words of the corpus, as far as it goes."""
    runs: dict[str, Flags] = {
        f"{model} {size}": {**flags, "size": size}
        for size in (100, 300)
        for model, flags in TEXT_MODELS.items()
    }
    prefix, word_count = scratch / "text", 0
    with corpus.open("rb") as lines, prefix.open("wb") as output:
        for millions in TEXT_MILLIONS:
            while word_count < millions * 1e6 and (line := lines.readline()):
                output.write(line)
                word_count += len(line.split())
            output.flush()
            yield Dataset(f"{word_count / 1e6:.0f}M words", prefix, runs, score_text_vectors)
            if lines.tell() > 0.99 * corpus.stat().st_size:  # the rest would make no other text
                return


def generate_random_walks(edge_list: Path) -> NDArray[np.int64]:
    """Uniform walks on an undirected graph whose nodes are numbers, a walk in each row."""
    with open_input(edge_list) as stream:
        edges = np.loadtxt(stream, np.int64)
    edges = np.vstack([edges, edges[:, ::-1]])
    adjacency = coo_array((np.ones(len(edges)), edges.T)).tocsr()
    degrees, random = np.diff(adjacency.indptr), np.random.default_rng(1)
    nodes = np.flatnonzero(degrees)
    steps = [np.concatenate([random.permutation(nodes) for _ in range(WALKS_PER_NODE)])]
    while len(steps) < WALK_LENGTH:
        steps.append(
            adjacency.indices[adjacency.indptr[steps[-1]] + random.integers(degrees[steps[-1]])]
        )
    return np.stack(steps, axis=1, dtype=np.int64)


def fit_logistic_regression(
    features: NDArray[np.float64], targets: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The weights under a unit L2 penalty, by Newton's method."""
    weights = np.zeros(features.shape[1])
    for _ in range(NEWTON_STEPS):
        p = expit(features @ weights)
        hessian = (features.T * (p * (1 - p))) @ features + np.eye(len(weights))
        weights -= np.linalg.solve(hessian, features.T @ (p - targets) + weights)
    return weights


def compute_micro_f1(vectors: WordVectors, label_file: Path) -> float:
    """One-against-rest on half of the nodes. Each other node gets as many labels as it has."""
    rows = [line.split() for line in label_file.read_text().splitlines()]
    rows = [row for row in rows if row[0] in vectors]
    labels = sorted({label for row in rows for label in row[1:]})
    targets = np.array([np.isin(labels, row[1:]) for row in rows])
    features = np.column_stack([vectors[[row[0] for row in rows]], np.ones(len(rows))])
    f1_scores = []
    for split in range(LABEL_SPLITS):
        train_rows, test_rows = np.array_split(
            np.random.default_rng(split).permutation(len(rows)), 2
        )
        weights = [
            fit_logistic_regression(features[train_rows], column)
            for column in targets[train_rows].T
        ]
        ranks = (-features[test_rows] @ np.transpose(weights)).argsort().argsort()
        f1_scores.append(
            (ranks < targets[test_rows].sum(axis=1, keepdims=True))[targets[test_rows]].mean()
        )
    return 100 * float(np.mean(f1_scores))


def create_graph_dataset(edge_list: Path, scratch: Path) -> Dataset:
    """NAME_edges.txt has its labels in NAME_labels.txt."""
    name = get_base_name(edge_list).removesuffix("_edges")
    np.savetxt(scratch / name, generate_random_walks(edge_list), "%d")
    labels = edge_list.with_name(f"{name}_labels.txt")
    runs: dict[str, Flags] = {"skip-gram": {"cbow": 0, "size": 128, "window": 10, "iter": 1}}
    return Dataset(
        name, scratch / name, runs, lambda vectors: {"F1": compute_micro_f1(vectors, labels)}
    )


def create_session_dataset(sessions: Path, scratch: Path) -> Dataset:
    """Training sees each line without its last item."""
    history = scratch / get_base_name(sessions)
    with open_input(sessions) as lines:
        history.write_bytes(b"".join(b" ".join(line.split()[:-1]) + b"\n" for line in lines))
    runs: dict[str, Flags] = {
        model: {**flags, "size": 64, "min_count": 3} for model, flags in TEXT_MODELS.items()
    }

    def score(vectors: WordVectors) -> Scores:
        return {"hit rate": evaluate_next(vectors, sessions).hit_rate}

    return Dataset(history.name, history, runs, score)


def generate_datasets(corpus: Path, scratch: Path) -> Iterator[Dataset]:
    """A dataset's file is valid until the next dataset is requested."""
    yield from (create_graph_dataset(edge_list, scratch) for edge_list in get_env_paths("GRAPHS"))
    yield from (create_session_dataset(sessions, scratch) for sessions in get_env_paths("SHOPS"))
    if get_env_paths("QUESTIONS"):
        yield from generate_text_datasets(corpus, scratch)
