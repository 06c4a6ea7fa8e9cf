"""Rows of character n-grams: composing vectors from them, deriving them, and smoothing words."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from unicodedata import east_asian_width

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import to_bytes
from w2v.runtime.threads import parallel_map
from w2v.storage.container import ModelFile
from w2v.storage.tensors import StoredTensor
from w2v.vectors._word_list import find_bucket_rows, hash_ngrams
from w2v.vectors.blocks import build_matrix_blockwise, parallel_for, split_row_blocks
from w2v.vectors.formats.precision import open_stored_rows
from w2v.vectors.geometry import (
    LazyRows,
    Matrix,
    RowSource,
    compute_row_norms,
    compute_weighted_sums,
    normalize_rows,
)
from w2v.vectors.whitening import compute_mean_row
lazy from w2v.storage.migrations import migrate_subwords_state

MAX_NGRAM_LENGTH = 100


@dataclass(frozen=True)
class Ngrams:
    """A word's n-grams have `minn` to `maxn` characters, and are hashed to `bucket` buckets."""

    minn: int
    maxn: int
    bucket: int
    nfd: bool  # Korean syllables and accented letters are split first
    signed: bool = False  # fastText's hash, which differs from ours outside ASCII

    def hash_words(self, words: Sequence[str]) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """(starts, buckets): the n-grams of word w hash to `buckets[starts[w]:starts[w + 1]]`."""
        spellings = (unicodedata.normalize("NFD", word) for word in words) if self.nfd else words
        encoded = list(map(to_bytes, spellings))
        return hash_ngrams(encoded, self.minn, self.maxn, self.bucket, self.signed)


@dataclass(frozen=True)
class Subwords:
    """In our own models, only the buckets that the vocabulary used have a row."""

    ngrams: Ngrams
    buckets: NDArray[np.uint32]  # ascending
    table: RowSource  # may be wider than `size`
    size: int

    @classmethod
    def from_model(cls, model: ModelFile) -> Self | None:
        if "subwords" not in model:
            return None
        ngrams = Ngrams(**model.details["ngrams"])
        table = open_stored_rows(model, "subwords")
        return cls(ngrams, model.read_tensor("buckets"), table, model.details["size"])

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(migrate_subwords_state(state))

    @property
    def rows(self) -> NDArray[np.float32]:
        """The whole table. If it is in a file, each use reads it."""
        return self.table[:]

    def are_finite(self) -> bool:
        blocks = split_row_blocks(len(self.table), self.size)
        return all(np.isfinite(self.table[block][:, : self.size]).all() for block in blocks)

    def sum_ngram_rows(
        self, words: Sequence[str], count_missing: bool = False
    ) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """For each word, the sum of its n-grams' rows, and the number of those n-grams.

        With `count_missing`, an n-gram without a row counts as a row of zeros.
        """
        return self.sum_bucket_rows(*self.ngrams.hash_words(words), count_missing)

    def sum_bucket_rows(
        self, all_starts: NDArray[np.int64], buckets: NDArray[np.uint32], count_missing: bool
    ) -> tuple[NDArray[np.float32], NDArray[np.intp]]:
        """`sum_ngram_rows` for the result of `Ngrams.hash_words`."""
        starts, rows = find_bucket_rows(self.buckets, all_starts, buckets)
        table, ones = self.table, np.ones(len(rows), np.float32)
        if isinstance(table, StoredTensor):
            table = table.load_rows(rows)
        elif isinstance(table, LazyRows):
            unique_rows, rows = np.unique(rows, return_inverse=True)
            table = table[unique_rows]
        sums = compute_weighted_sums(table[:, : self.size], starts, rows, ones)
        starts = all_starts if count_missing else starts
        return sums, starts[1:] - starts[:-1]

    def compose(
        self, words: Sequence[str], count_missing: bool = False
    ) -> list[NDArray[np.float32] | None]:
        """For each word, the mean of its known n-grams if it has any."""
        sums, counts = self.sum_ngram_rows(words, count_missing)
        return [sums[i] / count if count else None for i, count in enumerate(counts.tolist())]


# An n-gram's row is (the sum of its n words' centered unit vectors) / n ** DAMPING. With 1, the
# mean, the row of a common suffix such as -ing would be nearly zero. Where characters are
# syllables, a common n-gram is a morpheme and not a coincidence, so it is damped less.
DAMPING, SYLLABLE_DAMPING = 0.7, 0.3
# The subword weight rises from 0 to 1 as the mean held-out cosine rises from that of arbitrary ids
# to that of natural words.
COSINE_OF_IDS, COSINE_OF_WORDS = 0.05, 0.15
# Serial numbers do predict their neighbors, but smoothing blurs such items. So the weight also
# falls from 1 to 0 as their fraction of the vocabulary crosses SERIAL_FRACTIONS.
SERIAL_NUMBER, SERIAL_FRACTIONS = re.compile(r"\d{3}"), (0.4, 0.8)
SAMPLED_WORDS, MIN_HELD_OUT_WORDS = 4000, 40
MIN_TASK_WORDS, MAX_TASKS = 8000, 64


def _sample_words(words: Sequence[str]) -> Sequence[str]:
    return words[:: -(-len(words) // SAMPLED_WORDS)]


def compute_syllabic_fraction(words: Sequence[str]) -> float:
    """The fraction of words in Hangul, Chinese or Japanese, where a character is a syllable."""
    sample = _sample_words(words)
    syllabic = [word for word in sample if word.isalpha() and east_asian_width(word[-1]) == "W"]
    return len(syllabic) / len(sample)


def _find_shared_buckets(words: Sequence[str], ngrams: Ngrams) -> list[NDArray[Any]]:
    """The buckets that several words have, each one's word count, and those words by bucket."""
    blocks = split_row_blocks(len(words), 1, max(MIN_TASK_WORDS, len(words) // MAX_TASKS))
    edges = np.arange(len(blocks) + 1) * ngrams.bucket // len(blocks) * len(words)

    def encode_pairs(block: slice) -> list[NDArray[np.int64]]:
        """bucket * len(words) + word, in one array for each range of buckets."""
        starts, buckets = ngrams.hash_words(words[block])
        owners = np.repeat(np.arange(block.start, block.stop), np.diff(starts))
        pairs = np.sort(buckets.astype(np.int64) * len(words) + owners)
        return np.split(pairs, np.searchsorted(pairs, edges[1:-1]))

    def select_shared(parts: Sequence[NDArray[np.int64]]) -> tuple[NDArray[Any], ...]:
        # With the counts, NumPy sorts instead of hashing, which is many times faster here.
        pairs, _ = np.unique(np.concatenate(parts), return_counts=True)
        buckets, word_counts = np.unique(pairs // len(words), return_counts=True)
        shared = word_counts > 1
        owners = pairs[np.repeat(shared, word_counts)] % len(words)
        return buckets[shared].astype(np.uint32), word_counts[shared], owners

    by_range = zip(*parallel_map(encode_pairs, blocks), strict=True)
    return list(map(np.concatenate, zip(*parallel_map(select_shared, by_range), strict=True)))


class SharedNgrams:
    """The n-grams that several words have, and those words."""

    def __init__(self, words: Sequence[str], ngrams: Ngrams) -> None:
        self._ngrams = ngrams
        self.buckets, word_counts, self._owners = _find_shared_buckets(words, ngrams)
        self._starts = np.append(0, np.cumsum(word_counts))
        serial_fraction = np.mean([bool(SERIAL_NUMBER.search(w)) for w in _sample_words(words)])
        self._max_weight = float(np.interp(serial_fraction, SERIAL_FRACTIONS, (1, 0)))
        syllabic = 0 if ngrams.nfd else compute_syllabic_fraction(words)
        damping = DAMPING + syllabic * (SYLLABLE_DAMPING - DAMPING)
        self._weights = np.repeat(word_counts**-damping, word_counts).astype(np.float32)

    def derive(self, vectors: Matrix) -> tuple[Subwords, float]:
        """A row for each n-gram, from the directions of its words. A zero vector has none.

        Also returns the weight that those rows deserve, from 0 to 1.
        """
        directions = build_matrix_blockwise(
            lambda block: normalize_rows(vectors[block]), *vectors.shape
        )
        has_direction = compute_row_norms(directions)[:, None] > 0
        center = compute_mean_row(directions) / np.float32(has_direction.mean() or 1)

        def subtract_center(block: slice) -> None:
            directions[block] -= center * has_direction[block]

        def sum_block(block: slice) -> Matrix:
            starts = self._starts[block.start : block.stop + 1]
            return compute_weighted_sums(directions, starts, self._owners, self._weights)

        parallel_for(subtract_center, split_row_blocks(*vectors.shape))
        rows = build_matrix_blockwise(sum_block, len(self.buckets), vectors.shape[1])
        subwords = Subwords(self._ngrams, self.buckets, rows, vectors.shape[1])
        cosines = self._compute_held_out_cosines(directions, rows)
        return subwords, self._max_weight * _estimate_subword_weight(cosines)

    def _compute_held_out_cosines(self, directions: Matrix, rows: Matrix) -> NDArray[np.float32]:
        """For some words, the cosine with their n-grams' rows, less their own contribution."""
        pairs = np.flatnonzero(self._owners % -(-len(directions) // SAMPLED_WORDS) == 0)
        pairs = pairs[np.argsort(self._owners[pairs], kind="stable")]
        words, starts = np.unique(self._owners[pairs], return_index=True)
        ngrams = np.searchsorted(self._starts, pairs, side="right") - 1
        ones, own = np.ones(len(pairs), np.float32), directions[words]
        others = compute_weighted_sums(rows, np.append(starts, len(pairs)), ngrams, ones)
        others -= np.add.reduceat(self._weights[pairs], starts)[:, None] * own
        cosines: NDArray[np.float32] = (normalize_rows(others) * normalize_rows(own)).sum(axis=1)
        return cosines[own.any(axis=1)]


def _estimate_subword_weight(cosines: NDArray[np.float32]) -> float:
    if len(cosines) < MIN_HELD_OUT_WORDS:
        return 1
    return float(np.interp(cosines.mean(), (COSINE_OF_IDS, COSINE_OF_WORDS), (0, 1)))


def smooth(
    words: Sequence[str], vectors: Matrix, subwords: Subwords, weights: NDArray[np.float64]
) -> None:
    """In place: v += weight * |v| * unit(the sum of the word's n-gram rows)."""
    norms = (weights * compute_row_norms(vectors)).astype(np.float32)

    def smooth_block(block: slice) -> None:
        sums, _ = subwords.sum_ngram_rows(words[block])
        vectors[block] += norms[block, None] * normalize_rows(sums)

    parallel_for(smooth_block, split_row_blocks(*vectors.shape))
