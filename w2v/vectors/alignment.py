"""Rotates vectors onto a target by orthogonal Procrustes, and ranks the words that moved.

A word's score is the larger of two measures. The distance between its two profiles (its cosines
with the shared words on each side), in whole and at their peaks, depends little on the seed. The
drop of its cosine after the rotation, below that of similarly frequent words, finds an outlier at
any frequency.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import SENTENCE_END
from w2v.errors import W2VError, format_message, require
from w2v.io import Location
from w2v.runtime.log import get_logger
from w2v.runtime.threads import limit_blas_threads, parallel_map
from w2v.vectors.blocks import parallel_for, split_row_blocks
from w2v.vectors.geometry import (
    LazyRows,
    Matrix,
    RowIndex,
    RowSource,
    compute_row_cosines,
    normalize_rows,
)
from w2v.vectors.search.queries import Neighbor, Query, Row, require_list
from w2v.vectors.whitening import MIN_ROWS_PER_DIMENSION, compute_mean_row
from w2v.vectors.word_vectors import WordVectors
lazy from w2v.vectors.formats.dictionaries import read_dictionary

type Rows = NDArray[np.int64]
type Values = NDArray[np.float64]
type Dictionary = Location | Mapping[str, str | Iterable[str]] | Iterable[tuple[str, str]]

# A band of similarly frequent words has at least MIN_BAND_SIZE words, and grows with the rank.
MIN_BAND_SIZE, BAND_GROWTH = 100, 1.25
FREQUENT_FRACTION = 0.05  # up to about this fraction of the words, rarity hardly lowers a drop
MAX_PROFILE_WORDS, MAX_NEIGHBOR_WORDS = 20_000, 2500
RARITY_EXPONENT = 2  # a profile's weight falls with the rank as (1 - rank fraction) ** this
FUNCTION_WORD_COUNT = 25  # the rank at which a profile's weight is halved
ROUNDING_ERROR = 1e-4  # a smaller score, or difference of cosines, counts as 0
MIN_CORRELATION = 0.2
FINGERPRINT_ROWS = 1000
SEED_ADVICE = t"train each run with a different `seed`"

log = get_logger(__name__)


class MovedWord(NamedTuple):
    word: str
    cosine: float  # of its rotated vector and its vector in the target
    typical: float  # the median cosine of words about as frequent


@dataclass(frozen=True)
class WordScore:
    word: str
    cosine: float  # this and `typical` are those of `MovedWord`
    typical: float
    score: float  # the mean over the pairs of runs
    deviation: float | None  # the score's sample standard deviation, if there are replicates
    noise: float | None  # its mean score between runs on the same side
    rank: int  # by score, from 1
    target_word: str  # differs from `word` only with a dictionary
    neighbors: list[Neighbor]
    target_neighbors: list[Neighbor]


@dataclass(frozen=True)
class Alignment:
    vectors: WordVectors  # all of them, rotated, with their subwords
    rotation: Matrix  # a row times this matrix is in the target's space
    cosine: float  # the mean over the shared words, or over the dictionary's pairs
    shared: int
    moved: list[MovedWord]
    scores: dict[str, WordScore]  # for the words of `moved`, then the other requested `words`
    named: list[str]  # the keys in `scores` of the requested `words`
    noise: float | None  # the highest `noise` of any word


class _Run(NamedTuple):
    """Vectors, and their rows for a list of words. Runs that are compared have matching lists."""

    vectors: WordVectors
    rows: Rows

    def select(self, indices: Rows | slice) -> Self:
        return type(self)(self.vectors, self.rows[indices])

    def take_units(self, block: slice) -> Matrix:
        return normalize_rows(self.vectors.take(self.rows[block]))


@limit_blas_threads()
def align(
    vectors: WordVectors,
    target: WordVectors,
    top: int = 20,
    *,
    replicates: Iterable[tuple[WordVectors, WordVectors]] = (),
    words: Iterable[str] = (),
    neighbors: int = 5,
    dictionary: Dictionary | None = None,
) -> Alignment:
    """Rotate `vectors` onto `target`, and score the `top` words that moved most, and `words`.

    `replicates` are further pairs of runs on the same two corpora, with other seeds.
    `dictionary` pairs the words of two languages, in place of equal spellings.
    """
    require(top >= 0, t"`top` must not be negative")
    require(neighbors >= 0, t"`neighbors` must not be negative")
    require_list(words)
    replicates = list(replicates)
    _check_sizes(vectors, target, replicates)
    first, second = _pair_rows(vectors, target, dictionary)
    rotated, rotation, cosines = _rotate_onto(first, second)
    mean_cosine, shared_count = float(cosines.mean()), len(cosines)
    if cosines.min() > 1 - ROUNDING_ERROR:
        message = t"The inputs are identical up to a rotation; to measure noise, {SEED_ADVICE}"
        log.warning("%s", format_message(message))

    ranks = np.maximum(_rank_by_frequency(*first, cosines), _rank_by_frequency(*second, cosines))
    order = np.argsort(ranks, kind="stable")  # rare on either side is noisy
    if dictionary is not None:
        order = order[_find_best_translations(first.rows[order], cosines[order])]
    sources = _match_runs(first.select(order), [pair[0] for pair in replicates])
    targets = _match_runs(second.select(order), [pair[1] for pair in replicates])
    common = np.flatnonzero(np.min([run.rows for run in sources + targets], axis=0) >= 0)
    if len(common) < min(vectors.size, len(order)):
        raise W2VError(
            f"the replicates have only {len(common):,} of the {len(order):,} shared words;"
            " train them on the same two corpora, and give each pair in the same order"
        )
    sources, targets = ([run.select(common) for run in runs] for runs in (sources, targets))
    first, second, cosines = sources[0], targets[0], cosines[order[common]]

    samples, noise = _score_replicates(sources, targets)
    samples.append(_compute_scores(first, second, cosines))
    scores = np.mean(samples, axis=0)
    ranking = np.argsort(-scores, kind="stable")
    moved = [index for index in ranking[:top].tolist() if scores[index] > ROUNDING_ERROR]
    named = _find_named_indices(first, list(words))
    listed = np.array(list(dict.fromkeys(moved + named)), np.int64)
    typical, score_ranks = _compute_typical_cosines(cosines), _invert_permutation(ranking) + 1
    neighbor_lists = (_find_neighbors(run.select(listed), neighbors) for run in (first, second))
    entries = {
        index: WordScore(
            vectors.word(first.rows[index]),
            float(cosines[index]),
            float(typical[index]),
            float(scores[index]),
            float(np.std([sample[index] for sample in samples], ddof=1)) if samples[1:] else None,
            None if noise is None else float(noise[index]),
            int(score_ranks[index]),
            target.word(second.rows[index]),
            source_neighbors,
            target_neighbors,
        )
        for index, source_neighbors, target_neighbors in zip(listed, *neighbor_lists, strict=True)
    }
    return Alignment(
        rotated,
        rotation,
        mean_cosine,
        shared_count,
        [
            MovedWord(entry.word, entry.cosine, entry.typical)
            for entry in map(entries.__getitem__, moved)
        ],
        {entry.word: entry for entry in entries.values()},
        [entries[index].word for index in named],
        None if noise is None else float(noise.max()),
    )


def _check_sizes(
    vectors: WordVectors, target: WordVectors, replicates: list[tuple[WordVectors, WordVectors]]
) -> None:
    others = [("the target", target)]
    others += [(f"replicate {n}", run) for n, pair in enumerate(replicates, 1) for run in pair]
    for name, other in others:
        if other.size != vectors.size:
            raise W2VError(
                f"the vectors have size {vectors.size} and {name} {other.size};"
                " a rotation needs the same size"
            )


def _pair_rows(
    vectors: WordVectors, target: WordVectors, dictionary: Dictionary | None
) -> tuple[_Run, _Run]:
    """The rows of the shared words, or of the dictionary's pairs, on each side."""
    source_rows, target_rows = _index_trained_rows(vectors), _index_trained_rows(target)
    if dictionary is None:
        shared = [word for word in source_rows if word in target_rows]
        rows = np.array([[index[word] for word in shared] for index in (source_rows, target_rows)])
        unit, advice = "words", t"check that they spell and case words alike, or add `dictionary`"
    else:
        rows = _look_up_pairs(_list_pairs(dictionary), source_rows, target_rows)
        unit, advice = "dictionary pairs", t"check the languages and spelling of `dictionary`"
    # Fewer words than dimensions underdetermine the rotation, which harms only unshared words.
    if (count := rows.shape[1]) < max(1, min(vectors.size, len(source_rows))):
        raise W2VError(
            t"the vectors and the target share {count:,} {unit}, and a rotation of size"
            t" {vectors.size} needs {vectors.size}; {advice}"
        )
    if count < MIN_ROWS_PER_DIMENSION * vectors.size:
        message = "Only %d %s are shared for size %d, so the fit inflates their cosines"
        log.warning(message, count, unit, vectors.size)
    return _Run(vectors, rows[0]), _Run(target, rows[1])


def _list_pairs(dictionary: Dictionary) -> list[tuple[str, str]]:
    if isinstance(dictionary, str | os.PathLike):
        return read_dictionary(dictionary)
    pairs = []
    for entry in dictionary.items() if isinstance(dictionary, Mapping) else dictionary:
        is_pair = not isinstance(entry, str) and len(entry) == 2
        require(is_pair, t"`dictionary` must hold pairs of words, and has {entry!r:.60}")
        word, value = entry
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        pairs += [(str(word), str(other)) for other in (value if is_list else [value])]
    return pairs


def _look_up_pairs(
    pairs: list[tuple[str, str]], source_rows: dict[str, int], target_rows: dict[str, int]
) -> Rows:
    """A 2 x N array with the rows of the distinct pairs whose words both have a vector."""

    def look_up(pairs: Iterable[Sequence[str]]) -> tuple[Rows, Rows]:
        rows = [(_find_row(source_rows, a), _find_row(target_rows, b)) for a, b in pairs]
        matrix = np.array(rows, np.int64).reshape(-1, 2)
        is_known = matrix.min(axis=1) >= 0
        return matrix[is_known], np.flatnonzero(~is_known)

    known, unknown = look_up(pairs)
    if len(unknown) > len(known):
        reversed_known, reversed_unknown = look_up(pair[::-1] for pair in pairs)
        if len(reversed_known) > 2 * len(known):
            log.warning("The dictionary's first column matches the target, so it is read reversed")
            known, unknown = reversed_known, reversed_unknown
    if len(unknown) and len(known):
        message = "%d of the dictionary's %d pairs have a word without a vector, such as %.80r"
        log.warning(message, len(unknown), len(pairs), pairs[unknown[0]])
    distinct: Rows = np.unique(known, axis=0)
    return distinct.T


def _find_row(rows: dict[str, int], word: str) -> int:
    """The row of `word`, or else of its form as a phrase or in lower case, or -1."""
    if word in rows:
        return rows[word]
    phrase = normalize("NFC", word).replace(" ", "_")
    return rows.get(phrase, rows.get(phrase.lower(), -1))


def _find_best_translations(rows: Rows, cosines: Values) -> Rows:
    """For each distinct value of `rows`, the index with the highest cosine, in ascending order."""
    order = np.argsort(-cosines, kind="stable")
    first_indices = np.unique(rows[order], return_index=True)[1]
    return np.sort(order[first_indices])


def _match_runs(run: _Run, others: list[WordVectors]) -> list[_Run]:
    """`run`, then each of `others` with its rows for the same words, or -1 where it has none."""
    spellings = run.vectors.spellings
    words = [spellings[row] for row in run.rows.tolist()] if others else []
    return [run] + [
        _Run(other, np.array([rows.get(word, -1) for word in words], np.int64))
        for other, rows in zip(others, map(_index_trained_rows, others), strict=True)
    ]


def _find_named_indices(run: _Run, words: list[str]) -> list[int]:
    """The indices in `run.rows` of `words`. The others are counted in a warning."""
    if not words:
        return []
    indices: dict[int | None, int] = {row: index for index, row in enumerate(run.rows.tolist())}
    matches = {word: indices.get(run.vectors.row(word)) for word in words}
    if unknown := [word for word, index in matches.items() if index is None]:
        message = (
            f"{len(unknown):,} of {len(matches):,} named words have no counterpart in every input,"
            f" such as {unknown[0]!r:.60}"
        )
        if len(unknown) == len(matches):
            raise W2VError(message)
        log.warning("%s", message)
    return [index for index in dict.fromkeys(matches.values()) if index is not None]


def _find_neighbors(run: _Run, count: int) -> list[list[Neighbor]]:
    queries = [Query.near([Row(row)]) for row in run.rows]
    return run.vectors.answer(queries, count) if count and queries else [[] for _ in queries]


def _rotate_onto(source: _Run, target: _Run) -> tuple[WordVectors, Matrix, Values]:
    """The rotated vectors of `source`, the rotation, and each row's cosine with the target."""
    size = source.vectors.size
    blocks = split_row_blocks(len(source.rows), size)

    def compute_cross_product(block: slice) -> Matrix:
        product: Matrix = source.take_units(block).T @ target.take_units(block)
        return product

    zeros = np.zeros((size, size))
    left, _, right = np.linalg.svd(sum(parallel_map(compute_cross_product, blocks), zeros))
    rotation = (left @ right).astype(np.float32)
    rotated = _rotate_vectors(source.vectors, rotation)

    def compute_cosines(block: slice) -> NDArray[np.floating]:
        target_rows = target.vectors.take(target.rows[block])
        return compute_row_cosines(rotated.take(source.rows[block]), target_rows)

    cosines = np.concatenate(list(parallel_map(compute_cosines, blocks)), dtype=np.float64)
    return rotated, rotation, cosines


def _score_replicates(
    sources: list[_Run], targets: list[_Run]
) -> tuple[list[Values], Values | None]:
    """The scores of each pair after the first, and each word's noise if a side has two runs."""
    if len(sources) == 1:
        return [], None

    def score_pair(source: _Run, target: _Run) -> Values:
        return _compute_scores(source, target, _rotate_onto(source, target)[2])

    new_sources = _find_distinct_runs(sources, "vectors")
    new_targets = _find_distinct_runs(targets, "target")
    noises = [
        score_pair(runs[earlier], runs[later])
        for runs, indices in ((sources, new_sources), (targets, new_targets))
        for earlier, later in pairwise(indices)
    ]
    new_pairs = sorted({*new_sources, *new_targets} - {0})
    samples = [score_pair(sources[index], targets[index]) for index in new_pairs]
    return samples, np.mean(noises, axis=0) if noises else None


def _find_distinct_runs(runs: list[_Run], side: str) -> list[int]:
    """The indices of the runs that repeat no earlier one, even rotated or rounded."""
    fingerprints: dict[int, NDArray[np.floating]] = {}
    for index, run in enumerate(runs):
        units = run.take_units(slice(FINGERPRINT_ROWS))
        cosines = compute_row_cosines(units[:-1], units[1:])
        if any(np.allclose(cosines, other, atol=ROUNDING_ERROR) for other in fingerprints.values()):
            message = t"Replicate {index} is identical to an earlier run of the {side}"
            log.warning("%s", format_message(t"{message}, so it shows no noise; {SEED_ADVICE}"))
        else:
            fingerprints[index] = cosines
    return list(fingerprints)


def _compute_scores(source: _Run, target: _Run, cosines: Values) -> Values:
    """The scores of words in order of frequency, given their `cosines` after the rotation.

    Rare words are many and noisy, so some always differ by chance, and both weights fall with the
    rank. Function words have no topic, so their profiles follow the genre, and weigh less too.
    """
    rank_fractions = np.arange(len(cosines)) / len(cosines)
    drops = np.maximum(_compute_typical_cosines(cosines) - cosines, 0)
    scores: Values = drops * np.log1p(1 / (rank_fractions + FREQUENT_FRACTION))
    count = min(len(cosines), MAX_PROFILE_WORDS)
    ranks = np.arange(count)
    weights = (
        (1 - ranks / count) ** RARITY_EXPONENT * (ranks + 1) / (ranks + 1 + FUNCTION_WORD_COUNT)
    )
    units = list(parallel_map(lambda run: run.take_units(slice(count)), (source, target)))
    distances = (_compute_profile_distances(units) + _compute_neighborhood_distances(units)) / 2
    scores[:count] = np.maximum(scores[:count], distances * weights / weights.max())
    return scores


def _compute_profile_distances(units: list[Matrix]) -> Values:
    """For each word, 1 - Pearson's r between its cosines with all the words in the two runs.

    With centered unit rows A and B, a word's covariance is a @ (A.T @ B) @ b, so the time is
    linear in the number of words.
    """
    sides = [(rows, compute_mean_row(rows)) for rows in parallel_map(_center_rows, units)]

    def compute_covariances(pair: tuple[int, int]) -> Values:
        (left, left_mean), (right, right_mean) = sides[pair[0]], sides[pair[1]]
        covariance = left.T @ right / len(left) - np.outer(left_mean, right_mean)
        products: Values = np.vecdot(left @ covariance, right).astype(np.float64)
        return products

    cross, *variances = parallel_map(compute_covariances, [(0, 1), (0, 0), (1, 1)])
    return _compute_cosine_distances(cross, *variances)


def _compute_neighborhood_distances(units: list[Matrix]) -> Values:
    """For each word, the cosine distance between its weights for frequent words in the two runs.

    A weight is the excess of a cosine over the word's mean plus one standard deviation. Between
    dissimilar corpora this tells a lost meaning from a shifted one, and whole profiles do not.
    """
    count = min(len(units[0]), MAX_NEIGHBOR_WORDS)
    sides = [_center_rows(rows, count) for rows in units]
    frequent = [rows[:count] - compute_mean_row(rows[:count]) for rows in sides]

    def compute_weights(side: int, block: slice) -> Matrix:
        weights: Matrix = sides[side][block] @ frequent[side].T  # each row has mean 0
        np.fill_diagonal(weights[:, block.start :], 0)  # a word is not its own neighbor
        variances = np.vecdot(weights, weights) / count
        weights -= np.sqrt(variances)[:, None]
        return weights.clip(0, out=weights)

    def compute_distances(block: slice) -> Values:
        left, right = compute_weights(0, block), compute_weights(1, block)
        products = np.vecdot(left, right), np.vecdot(left, left), np.vecdot(right, right)
        return _compute_cosine_distances(*products)

    blocks = split_row_blocks(len(units[0]), count)
    return np.concatenate(list(parallel_map(compute_distances, blocks)))


def _center_rows(rows: Matrix, count: int | None = None) -> Matrix:
    """Unit rows, after subtracting the mean of the first `count`."""
    return normalize_rows(rows - compute_mean_row(rows[:count]))


def _compute_cosine_distances(cross: Values, left: Values, right: Values) -> Values:
    """From the dot products across and within two sides. It is 0 where a side has norm 0."""
    scales = np.sqrt(np.abs(left * right))
    cosines: Values = np.divide(cross, scales, out=np.ones_like(cross), where=scales > 0)
    return 1 - cosines


def _index_trained_rows(vectors: WordVectors) -> dict[str, int]:
    """Each word's first row, except for zero vectors and `</s>`, which is never trained."""
    rows: dict[str, int] = {}
    for row, (word, length) in enumerate(zip(vectors.spellings, vectors.lengths, strict=True)):
        if length and word != SENTENCE_END:
            rows.setdefault(word, row)
    return rows


def _rotate_vectors(vectors: WordVectors, rotation: Matrix) -> WordVectors:
    """A composed vector is a mean of n-grams' rows, so rotating those rotates it too."""
    subwords = vectors.subwords
    return WordVectors(
        vectors._list,
        _multiply_rows(vectors.vectors, rotation),
        counts=vectors.counts,
        normalize=vectors.normalize,
        subwords=subwords and replace(subwords, table=_RotatedRows(subwords.table, rotation)),
        phrases=vectors.phrases,
    )


class _RotatedRows(LazyRows):
    """The n-grams of a fastText model take several GB, and most callers need none of them."""

    def __init__(self, rows: RowSource, rotation: Matrix) -> None:
        self._rows, self._rotation, self.shape = rows, rotation, (len(rows), len(rotation))

    @limit_blas_threads()
    def __getitem__(self, rows: RowIndex) -> Matrix:
        product: Matrix = self._rows[rows][..., : self.shape[1]] @ self._rotation
        return product


def _multiply_rows(rows: Matrix, rotation: Matrix) -> Matrix:
    result: Matrix = np.empty_like(rows)

    def multiply_block(block: slice) -> None:
        source, target = rows[block], result[block]
        np.matmul(source, rotation, out=target)

    parallel_for(multiply_block, split_row_blocks(*rows.shape))
    return result


def _rank_by_frequency(vectors: WordVectors, rows: Rows, cosines: Values) -> Rows:
    """A rank for each of `rows`, from 0 for the most frequent word.

    Without counts, the rows are taken to be in order of frequency, as trainers write them. If the
    norms predict the cosines far better, the file was reordered, and small norms mark rare words.
    """
    if vectors.counts is not None:
        return _invert_permutation(np.lexsort([rows, -vectors.counts[rows]]))
    by_row, by_norm = (
        _invert_permutation(np.argsort(key)) for key in (rows, -vectors.lengths[rows])
    )
    if len(rows) < MIN_BAND_SIZE or np.ptp(cosines) < ROUNDING_ERROR:
        return by_row
    row_fit, norm_fit = (-np.corrcoef(ranks, cosines)[0, 1] for ranks in (by_row, by_norm))
    return by_norm if norm_fit > max(2 * abs(row_fit), MIN_CORRELATION) else by_row


def _compute_typical_cosines(cosines: Values) -> Values:
    """For words in order of frequency, the median cosine of the words around each."""
    edges = [0]
    while (edge := max(edges[-1] + MIN_BAND_SIZE, int(edges[-1] * BAND_GROWTH))) < len(cosines):
        edges.append(edge)
    bands = list(pairwise([*(edges[:-1] or [0]), len(cosines)]))  # the last has the remainder
    medians = [np.median(cosines[start:stop]) for start, stop in bands]
    # Barely trained words all point the same way, which must not make rare words look reliable.
    running_minimum = np.minimum.accumulate(medians)
    return np.interp(np.arange(len(cosines)), np.mean(bands, axis=1), running_minimum)


def _invert_permutation(order: Rows) -> Rows:
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return ranks
