"""The warm start that all trainers share: pretrained vectors, and how far new text may move them.

At the full rate a model forgets the old text, and at a low one it cannot learn new words. So an
update trains at a high rate, and then interpolates each old row between its old and new values.
The row keeps as much change as if its rate had been scaled by the new text's fraction of all text.
"""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import SENTENCE_END, Vocabulary
from w2v.corpus.tokens import build_alias_map
from w2v.errors import W2VError
from w2v.io import Location, get_display_name
from w2v.runtime.log import get_logger
from w2v.vectors import WordVectors
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.geometry import Matrix

type Counts = NDArray[np.float64]
type Indices = NDArray[np.intp]

# A higher gain raises accuracy faster and rotates the vectors further. At 1.2, six updates that
# each add a tenth to a quarter of the text leave a cosine over 0.95 with the first vectors.
UPDATE_GAIN = 1.2
# Heaps' law for English: a text in which V words occur 5 times has about 0.09 V ** 1.7 tokens.
HEAPS_FACTOR, HEAPS_POWER, HEAPS_COUNT = 0.09, 1.7, 5

log = get_logger(__name__)


@dataclass(frozen=True)
class PretrainedVectors:
    """Vectors to start from. A parameter `indices` is the result of `find_indices`."""

    name: str  # for messages
    vectors: WordVectors
    freeze: bool = False

    @classmethod
    def load(cls, source: Location | WordVectors, freeze: bool = False) -> Self:
        if isinstance(source, WordVectors):
            return cls("the given vectors", source, bool(freeze))
        return cls(get_display_name(source), WordVectors.load(source), bool(freeze))

    def check_size(self, size: int | None) -> None:
        if size not in (None, self.vectors.size):
            actual = self.vectors.size
            raise W2VError(t"{self.name}: has vectors of size {actual}, not `size={size}`")

    def compute_digest(self) -> int:
        matrix, digest = self.vectors.vectors, int(self.freeze)
        for block in split_row_blocks(*matrix.shape):
            digest = zlib.crc32(matrix[block].tobytes(), digest)
        return digest

    @property
    def counts(self) -> NDArray[np.int64]:
        """Zeros for a file without counts."""
        counts = self.vectors.counts
        return np.zeros(len(self.vectors), np.int64) if counts is None else counts

    def join_vocabulary(self, new: Vocabulary) -> Vocabulary:
        """`</s>`, the pretrained words in their order, and then the new ones."""
        old_words = self.vectors.spellings
        counts = {SENTENCE_END: 0} | dict(zip(old_words, self.counts.tolist(), strict=True))
        aliases = build_alias_map(old_words)
        for word, count in zip(new.words, new.counts.tolist(), strict=True):
            if word in aliases and word not in counts:
                word = old_words[aliases[word]]
            counts[word] = counts.get(word, 0) + count
        return Vocabulary(list(counts), np.array(list(counts.values()), np.int64))

    def find_indices(self, vocabulary: Vocabulary) -> Indices:
        """For each pretrained row, the index of its word in a joined vocabulary."""
        index_of = {word: index for index, word in enumerate(vocabulary.words)}
        return np.array([index_of[word] for word in self.vectors.spellings], np.intp)

    def scatter_counts(self, indices: Indices, word_count: int) -> NDArray[np.int64]:
        """The pretrained counts by vocabulary index."""
        counts = np.zeros(word_count, np.int64)
        counts[indices] = self.counts
        return counts

    def select_trained(self, indices: Indices) -> tuple[Indices, Matrix]:
        """Each word's index and a copy of its first row. A zero row counts only if frozen."""
        indices, rows = np.unique(indices, return_index=True)
        is_selected = self.freeze | (self.vectors.lengths[rows] > 0)
        return indices[is_selected], self.vectors.vectors[rows[is_selected]]

    def count_update(self, indices: Indices, corpus_counts: NDArray[np.int64]) -> UpdateCounts:
        old, new = np.zeros(len(corpus_counts)), np.append(0.0, corpus_counts[1:])
        words = np.setdiff1d(indices[self.vectors.lengths > 0], 0)
        old[words] = self.scatter_counts(indices, len(old))[words]
        if uncounted := estimate_uncounted_tokens(old[words], new):
            # Assume that the old text used its words as the new text does.
            old[words] += uncounted * (new[words] + 1) / (new[words] + 1).sum()
        return UpdateCounts(old, new)


@dataclass(frozen=True)
class UpdateCounts:
    """How often each word of the joined vocabulary occurs in the `old` text and in the `new`."""

    old: Counts
    new: Counts

    @property
    def new_fraction(self) -> float:
        return float(self.new.sum() / (self.old.sum() + self.new.sum()))

    def compute_weights(self, old: Counts, new: Counts, rate_scale: float) -> NDArray[np.float32]:
        """The interpolation weights of rows with these counts, trained at `rate_scale` * rate."""
        weights = UPDATE_GAIN * self._estimate_new_fractions(old, new) / rate_scale
        return _clip_weights(weights, old, new)

    def compute_sentence_weights(self) -> NDArray[np.float32]:
        """Sentences say little about single words, so a weight reaches 1 only at fraction 0.5."""
        weights = (2 * self._estimate_new_fractions(self.old, self.new)) ** 3
        return _clip_weights(weights, self.old, self.new)

    def log_rate(self, rate: float) -> None:
        message = "The new text is %.3g%% of all seen, so the rate starts at %.3g"
        log.info(
            message + " and old words keep part of their change", 100 * self.new_fraction, rate
        )

    def _estimate_new_fractions(self, old: Counts, new: Counts) -> Counts:
        # A word that the new text uses far more than the old moves further. Up to three standard
        # deviations of its count may be chance.
        return np.maximum((new - 3 * np.sqrt(new)) / np.maximum(old + new, 1), self.new_fraction)


def _clip_weights(weights: Counts, old: Counts, new: Counts) -> NDArray[np.float32]:
    return np.where(new > 0, np.where(old > 0, np.minimum(weights, 1), 1), 0).astype(np.float32)


def estimate_uncounted_tokens(counts: Counts, corpus_counts: Counts) -> float:
    """The amount of text behind pretrained words of which some have no count."""
    if counts.all():
        return 0
    text_estimate = HEAPS_FACTOR * len(counts) ** HEAPS_POWER
    # Items and nodes are a closed set, of which only its earlier occurrence is known.
    coverage = min(1, len(counts) / max(int((corpus_counts >= HEAPS_COUNT).sum()), 1))
    item_estimate = corpus_counts.sum() * coverage**HEAPS_POWER
    return float(max(max(text_estimate, item_estimate) - counts.sum(), 0))


def interpolate_rows(start: Matrix, end: Matrix, weights: NDArray[np.float32]) -> Matrix:
    """start + weight * (end - start) for each row. A weight of 0 keeps the row bit for bit."""
    return np.where(weights[:, None] > 0, start + weights[:, None] * (end - start), start)
