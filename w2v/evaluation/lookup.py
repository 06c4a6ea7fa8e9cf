"""Matches the words of an evaluation set with the rows of the vectors."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import lower_case
from w2v.vectors import WordVectors


def find_casings(
    words: Iterable[str],
    vocabulary: Iterable[str],
    fold_case: Callable[[str], str] | None,
    counts: NDArray[np.int64] | None = None,
) -> dict[str, list[int]]:
    """For each known word, the rows of `vocabulary` that equal it under `fold_case`.

    The rows are sorted by descending count, and otherwise by position.
    """
    keys = {word: fold_case(word) if fold_case else word for word in set(words)}
    casings: dict[str, list[int]] = {key: [] for key in keys.values()}
    for row, key in enumerate(map(fold_case, vocabulary) if fold_case else vocabulary):
        if key in casings:
            casings[key].append(row)
    if counts is not None:
        for rows in casings.values():
            rows.sort(key=counts.__getitem__, reverse=True)
    return {word: casings[key] for word, key in keys.items() if casings[key]}


def find_rows(words: Iterable[str], vectors: WordVectors, case_sensitive: bool) -> dict[str, int]:
    """The row of each known word, which is that of its most frequent casing."""
    fold_case = None if case_sensitive else lower_case
    casings = find_casings(words, vectors.spellings, fold_case, vectors.counts)
    return {word: rows[0] for word, rows in casings.items()}
