"""Compares the cosines of word pairs with people's ratings."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2v.corpus.tokens import lower_case
from w2v.errors import W2VError
from w2v.evaluation.lookup import find_rows
from w2v.evaluation.ratings import Columns, RatedPairs, read_pairs
from w2v.io import Location
from w2v.vectors import WordVectors
from w2v.vectors.geometry import compute_row_cosines

COSINE_TOLERANCE = 1e-6  # parallel float32 vectors give cosines that differ by less


@dataclass(frozen=True)
class PairScores:
    spearman: float  # NaN if undefined, as is `pearson`
    pearson: float
    scored: int  # pairs in which both words have a vector
    total: int  # pairs with a rating
    unrated: int
    composed: tuple[str, ...] = ()  # the scored words whose vectors come from their n-grams

    @property
    def coverage(self) -> float:
        return 100 * self.scored / self.total


def evaluate_pairs(
    vectors: WordVectors,
    pairs: Location | RatedPairs,
    *,
    case_sensitive: bool = False,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> PairScores:
    """Pairs with an unknown word are skipped, unless the model's subwords give it a vector."""
    rated = pairs if isinstance(pairs, RatedPairs) else read_pairs(pairs, columns, encoding)
    words = set(chain.from_iterable(rated.pairs))
    rows = find_rows(words, vectors, case_sensitive)
    embeddings = {word: vectors[vectors.word(row)] for word, row in rows.items()}
    unseen = {word: word if case_sensitive else lower_case(word) for word in words - rows.keys()}
    for word, key in unseen.items():
        if (vector := vectors.get(key)) is not None:
            embeddings[word] = vector

    indices, cosines = compute_pair_cosines(rated.pairs, embeddings)
    if len(indices) < 2:
        raise W2VError(
            f"{rated.name}: the vectors know both words in {len(indices)} of its"
            f" {len(rated.pairs)} pairs, and a correlation needs at least 2"
        )
    pearson, spearman = compute_correlations(cosines, [rated.ratings[i] for i in indices])
    composed = (unseen[word] for i in indices for word in rated.pairs[i] if word in unseen)
    return PairScores(
        spearman,
        pearson,
        scored=len(indices),
        total=len(rated.pairs),
        unrated=rated.unrated,
        composed=tuple(vectors.composed(composed)),
    )


def compute_pair_cosines(
    pairs: Sequence[tuple[str, str]], embeddings: Mapping[str, NDArray[np.float32]]
) -> tuple[list[int], NDArray[np.float32]]:
    """The indices of the pairs with both words in `embeddings`, and their cosines."""
    indices = [i for i, (a, b) in enumerate(pairs) if a in embeddings and b in embeddings]
    first, second = (np.array([embeddings[pairs[i][side]] for i in indices]) for side in (0, 1))
    return indices, compute_row_cosines(first, second) if indices else np.empty(0, np.float32)


def compute_correlations(cosines: ArrayLike, ratings: ArrayLike) -> tuple[float, float]:
    """Pearson's and Spearman's coefficients, which are NaN if either input is constant.

    They are computed in NumPy, since importing scipy.stats takes longer than an evaluation.
    """
    x, y = np.asarray(cosines), np.asarray(ratings)
    if np.ptp(x) < COSINE_TOLERANCE or np.ptp(y) == 0:
        return math.nan, math.nan
    pearson, spearman = np.corrcoef(x, y), np.corrcoef(_compute_ranks(x), _compute_ranks(y))
    return float(pearson[0, 1]), float(spearman[0, 1])


def _compute_ranks(values: ArrayLike) -> NDArray[np.float64]:
    """Tied values get their mean rank."""
    _, groups, sizes = np.unique(np.asarray(values), return_inverse=True, return_counts=True)
    ranks: NDArray[np.float64] = (np.cumsum(sizes) - (sizes - 1) / 2)[groups]
    return ranks
