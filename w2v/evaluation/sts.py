"""Compares the cosines of sentence pairs with people's ratings, and systems with each other."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import wilcoxon

from w2v.errors import W2VError, require
from w2v.evaluation.pairs import compute_correlations
from w2v.evaluation.ratings import Columns, RatedPairs, read_sts_sets
from w2v.io import Location
from w2v.sentences import SentenceEncoder
from w2v.sentences.encoder import Pooling
from w2v.vectors import WordVectors


@dataclass(frozen=True, eq=False)
class SetScores:
    name: str
    pearson: float  # NaN if undefined, as is `spearman`
    spearman: float
    coverage: float  # the percentage of the sentences' words that are known
    scored: int
    unrated: int
    empty: int  # sentences with no known word; their pairs count, with a cosine of 0
    cosines: NDArray[np.float32] = field(repr=False)


@dataclass(frozen=True)
class StsScores:
    """Each set's scores, and their unweighted means, which are NaN if any set's score is."""

    sets: list[SetScores]

    @property
    def pearson(self) -> float:
        return fmean(scores.pearson for scores in self.sets)

    @property
    def spearman(self) -> float:
        return fmean(scores.spearman for scores in self.sets)

    @property
    def coverage(self) -> float:
        return fmean(scores.coverage for scores in self.sets)


def evaluate_sts(
    model: SentenceEncoder | WordVectors,
    sets: Location | Sequence[RatedPairs],
    *,
    fit_each: bool = False,
    pooling: Pooling | None = None,
    whiten: float | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> StsScores:
    """Word vectors are pooled by plain mean.

    `fit_each` fits the encoder to each set's own sentences, with `pooling` and `whiten` as in
    `SentenceEncoder.fitted`.
    """
    encoder = SentenceEncoder(model) if isinstance(model, WordVectors) else model
    sets = read_sts_sets(sets, columns, encoding) if isinstance(sets, str | os.PathLike) else sets
    require(len(sets) > 0, "there is no set to score")
    if not fit_each:
        require(pooling is None and whiten is None, t"`pooling` and `whiten` need `fit_each=True`")
        return StsScores([_score_set(encoder, rated) for rated in sets])
    fit = partial(encoder.fitted, pooling=pooling, whiten=whiten)
    return StsScores([_score_set(fit(chain.from_iterable(r.pairs)), r) for r in sets])


def count_wins(systems: Sequence[StsScores]) -> list[int]:
    """For each system, the sets on which its Pearson is defined and above that of every other."""
    table = np.array([[scores.pearson for scores in system.sets] for system in systems])
    is_best = table == np.fmax.reduce(table, axis=0)
    return [int(wins) for wins in np.sum(is_best & (is_best.sum(axis=0) == 1), axis=1)]


def compute_wilcoxon_p(first: SetScores, second: SetScores) -> float:
    """The two-sided signed-rank test of whether two systems' cosines differ on one set."""
    differences = first.cosines.astype(np.float64) - second.cosines
    return float(wilcoxon(differences).pvalue) if differences.any() else 1.0


def _score_set(encoder: SentenceEncoder, rated: RatedPairs) -> SetScores:
    if len(rated.pairs) < 2:
        raise W2VError(f"{rated.name}: has one pair with a score, and a correlation needs 2")
    batches = encoder.stream_cosines(rated.pairs)
    values, word_counts, known_counts, empty_counts = zip(*batches, strict=True)
    if not any(known_counts):
        raise W2VError(f"{rated.name}: the vectors know none of its words")
    cosines = np.concatenate(values).ravel()
    return SetScores(
        rated.name,
        *compute_correlations(cosines, rated.ratings),
        coverage=100 * sum(known_counts) / sum(word_counts),
        scored=len(rated.pairs),
        unrated=rated.unrated,
        empty=sum(empty_counts),
        cosines=cosines,
    )
