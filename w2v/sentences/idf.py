"""Inverse document frequency: word weights and a whitening, both fitted to a set of documents."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import NEWLINE, UNKNOWN
from w2v.corpus.tokens import Tokens, lower_case
from w2v.runtime.threads import limit_blas_threads
from w2v.sentences._pooling import compute_weighted_means
from w2v.sentences.lines import TokenBatch
from w2v.sentences.sif import Fit, get_matrix
from w2v.settings import Normalization
from w2v.storage.container import ModelFile, pack_words
from w2v.vectors import WordVectors
from w2v.vectors.geometry import Matrix, compute_row_norms, invert_norms, normalize_rows
from w2v.vectors.whitening import MIN_VARIANCE

Weights = NDArray[np.float32]

# The whitening is fitted to evenly spaced documents, within both of these limits.
MAX_SAMPLE_TOKENS, MAX_SAMPLE_DOCUMENTS = 4_000_000, 40_000
MAX_BURSTINESS = 2.5
# Shorter vectors keep fewer words apart, so they gain more from favouring the bursty ones.
BURSTINESS_SIZES, BURSTINESS_POWERS = (128, 256), (2, 1)
# With few distinct words, whitening makes them orthogonal and so erases their similarities, and
# a rare word is more often noise than a topic. The default strength and the power of IDF
# therefore rise over this range of the documents' perplexity.
PERPLEXITIES, STRENGTHS, IDF_POWERS = (500, 4000), (0, 0.6), (0.5, 1)
# The covariance is mixed with the identity, as if this many isotropic documents were added for
# each dimension.
PRIOR_DOCUMENTS_PER_DIMENSION = 1
# The same for the mean document, which would otherwise cancel the documents of a tiny text.
PRIOR_MEAN_DOCUMENTS = 5


class DocumentCounts:
    """Word counts and a sample of the documents, from one pass. A line is a document.

    The indices from `row_count` on are those of `unknown_words`.
    """

    def __init__(self, batches: Iterable[TokenBatch], row_count: int) -> None:
        self.row_count, self.document_count = row_count, 0
        self.unknown_words: dict[str, int] = {}
        self._counts = np.zeros((2, row_count), np.int64)  # of tokens, and of documents
        self._sample: list[tuple[Tokens, NDArray[np.int64]]] = []  # tokens, and their documents
        self._stride, self._sample_size = 1, 0
        for batch in batches:
            self._add_batch(self._assign_indices(batch))
        word_count = row_count + len(self.unknown_words)
        self.token_counts, self.document_counts = self._counts[:, :word_count]

    def _assign_indices(self, batch: TokenBatch) -> Tokens:
        tokens, indices = batch.tokens.copy(), self.unknown_words
        if batch.unknown:
            tokens[tokens == UNKNOWN] = [
                indices.setdefault(lower_case(word), self.row_count + len(indices))
                for word in batch.unknown
            ]
        if self.row_count + len(indices) > self._counts.shape[1]:
            self._counts = np.pad(self._counts, [(0, 0), (0, 2 * len(indices))])
        return tokens

    def _add_batch(self, tokens: Tokens) -> None:
        is_end, is_word = tokens == NEWLINE, tokens >= 0
        lines = np.cumsum(is_end) - is_end
        keys = lines[is_word] << 32 | tokens[is_word]
        pairs, counts = np.unique(keys, return_counts=True)
        np.add.at(self._counts[0], pairs & 0xFFFFFFFF, counts)
        np.add.at(self._counts[1], pairs & 0xFFFFFFFF, 1)
        # A line without a known word is no document.
        has_words = np.bincount(pairs >> 32, minlength=len(tokens)) > 0
        documents = self.document_count + np.cumsum(has_words)[lines] - 1
        self.document_count += int(has_words.sum())
        is_counted = has_words[lines]
        self._add_to_sample(tokens[is_counted], documents[is_counted])
        while self._stride < self.document_count and (
            self._sample_size > MAX_SAMPLE_TOKENS
            or self.document_count > self._stride * MAX_SAMPLE_DOCUMENTS
        ):
            parts, self._sample, self._sample_size = self._sample, [], 0
            self._stride *= 2
            for part in parts:
                self._add_to_sample(*part)

    def _add_to_sample(self, tokens: Tokens, documents: NDArray[np.int64]) -> None:
        if (is_selected := documents % self._stride == 0).any():
            self._sample.append((tokens[is_selected], documents[is_selected]))
            self._sample_size += int(is_selected.sum())

    def get_sample(self) -> Tokens:
        return np.concatenate([np.empty(0, np.int32), *(tokens for tokens, _ in self._sample)])

    def compute_idf(self, document_counts: Any) -> NDArray[np.float64]:
        """It stays above 0 for a word that every document has."""
        capped = np.minimum(document_counts, self.document_count)
        idf: NDArray[np.float64] = np.log((self.document_count + 1) / (capped + 0.5))
        return idf

    def compute_burstiness_weights(self, size: int) -> NDArray[np.float64]:
        """Factors of 1 or more, which are high for a word that recurs within a document.

        Burstiness is the document count that a Poisson model expects, over the actual one. Its
        logarithm is the residual IDF. `size` is that of the vectors.
        """
        expected = -self.document_count * np.expm1(-self.token_counts / self.document_count)
        ratios: NDArray[np.float64] = (expected + 1) / (self.document_counts + 1)
        power = float(np.interp(size, BURSTINESS_SIZES, BURSTINESS_POWERS))
        return ratios.clip(1, MAX_BURSTINESS) ** power

    def compute_perplexity(self) -> float:
        """The effective size of the vocabulary, with each word weighted by TF-IDF."""
        counts = self.document_counts[self.document_counts > 0]
        masses = counts * (1 + self.compute_idf(counts))
        entropy = -np.average(np.log(masses / masses.sum()), weights=masses)
        return float(np.exp(entropy))

    def interpolate(self, values: tuple[float, float]) -> float:
        """The first value for a small vocabulary, and up to the second for a large one."""
        return float(np.interp(np.log(self.compute_perplexity()), np.log(PERPLEXITIES), values))


def fit_transform_matrix(documents: Matrix, strength: float) -> Matrix:
    """A linear map that removes the mean direction of unit rows, and whitens them by `strength`."""
    count, size = documents.shape
    mean = normalize_rows(documents.mean(axis=0, keepdims=True)).astype(np.float64)
    projection = np.eye(size) - (count / (count + PRIOR_MEAN_DOCUMENTS)) ** 2 * mean.T @ mean
    variances, axes = np.linalg.eigh(projection @ (documents.T @ documents) @ projection)
    prior = PRIOR_DOCUMENTS_PER_DIMENSION * size / count
    ratios = variances.clip(0) / (variances.mean() or 1) + prior + MIN_VARIANCE
    transform: Matrix = (projection @ axes / ratios ** (strength / 2) @ axes.T).astype(np.float32)
    return transform


@dataclass(frozen=True, eq=False)
class Idf(Fit):
    """The weights apply to unit word vectors."""

    KIND = "fit of IDF weights"

    weights: Weights  # one for each row of the word vectors
    transform: Matrix | None  # multiplies the unit word vectors from the right
    unknown_weights: Mapping[str, float]  # by lower-case spelling, for words without a row
    unseen_weight: float  # for any other word that has subwords
    normalize: Normalization = False  # that of the text which it was fitted to

    @classmethod
    @limit_blas_threads()
    def from_counts(
        cls, vectors: WordVectors, counts: DocumentCounts, whiten: float | None = None
    ) -> Self | None:
        """None if no document has a vector."""
        if not counts.document_count:
            return None
        power = counts.interpolate(IDF_POWERS)
        weights = counts.compute_idf(counts.document_counts) ** power
        weights *= counts.compute_burstiness_weights(vectors.size)
        known, unknown = np.split(weights.astype(np.float32), [len(vectors)])
        unknown_weights = dict(zip(counts.unknown_words, unknown.tolist(), strict=True))
        unseen_weight = float(counts.compute_idf(0)) ** power
        tokens, spellings = counts.get_sample(), np.array(list(counts.unknown_words), object)
        is_unknown = tokens >= len(vectors)
        unknown_indices = tokens[is_unknown] - len(vectors)
        tokens[is_unknown] = UNKNOWN
        pooler = IdfPooler(vectors, cls(known, None, unknown_weights, unseen_weight))
        documents = pooler.pool(TokenBatch(tokens, spellings[unknown_indices].tolist()))[0]
        if not documents.any():
            return None
        strength = counts.interpolate(STRENGTHS) if whiten is None else whiten
        return cls(known, fit_transform_matrix(documents, strength), unknown_weights, unseen_weight)

    def serialize(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        tensors: dict[str, NDArray[Any]] = {"idf_weights": self.weights}
        if self.transform is not None:
            tensors["transform"] = self.transform
        if self.unknown_weights:
            tensors["words"] = pack_words(list(self.unknown_weights))
            tensors["unknown_weights"] = np.fromiter(self.unknown_weights.values(), np.float32)
        return {"unseen_weight": self.unseen_weight, "normalize": self.normalize}, tensors

    @classmethod
    def from_model(cls, model: ModelFile) -> Self:
        transform = model.read_tensor("transform") if "transform" in model else None
        unknown_weights = {}
        if "unknown_weights" in model:
            values = model.read_tensor("unknown_weights").tolist()
            unknown_weights = dict(zip(model.read_words(), values, strict=True))
        weights, unseen_weight = model.read_tensor("idf_weights"), model.details["unseen_weight"]
        return cls(weights, transform, unknown_weights, unseen_weight, model.normalization)


class IdfPooler:
    """Pools to unit vectors. Threads may share it.

    The transform is linear, so each word is transformed on its first use instead of each document.
    """

    def __init__(self, vectors: WordVectors, idf: Idf) -> None:
        self.vectors, self.idf = vectors, idf
        self._weights = idf.weights * invert_norms(vectors.lengths)
        row_count = 0 if idf.transform is None else len(vectors)
        self._transformed = np.empty((row_count, vectors.size), np.float32)
        self._is_pending = np.ones(row_count, bool)

    def pool(self, batch: TokenBatch, out: Matrix | None = None) -> tuple[Matrix, int, int, int]:
        matrix, idf = get_matrix(self.vectors), self.idf
        tokens, words, extra_rows = self._compose_unknown_rows(batch)
        weights = [idf.unknown_weights.get(word, idf.unseen_weight) for word in words]
        extra_weights = np.array(weights, np.float32) * invert_norms(compute_row_norms(extra_rows))
        if idf.transform is not None:
            rows = batch.tokens[batch.tokens >= 0]
            rows = np.unique(rows[self._is_pending[rows]])
            # Unlike a matrix product, `vecmat` gives a row the same values in any batch.
            with limit_blas_threads():
                self._transformed[rows] = np.vecmat(matrix[rows], idf.transform)
                matrix, extra_rows = self._transformed, np.vecmat(extra_rows, idf.transform)
            self._is_pending[rows] = False
        arrays = tokens, matrix, self._weights, extra_rows, extra_weights
        return compute_weighted_means(*arrays, sublinear=True, unit=True, out=out)

    def _compose_unknown_rows(self, batch: TokenBatch) -> tuple[Tokens, list[str], Matrix]:
        """The tokens, and in lower case the unknown words that have subwords, with their sums."""
        if not (batch.unknown and (subwords := self.vectors.subwords)):
            return batch.tokens, [], np.empty((0, self.vectors.size), np.float32)
        words = list(dict.fromkeys(batch.unknown))
        lowered = list(map(lower_case, words))
        rows, counts = subwords.sum_ngram_rows(lowered if self.vectors.normalize else words)
        has_row = (counts > 0).tolist()
        tokens = batch.index_unknown(compress(words, has_row), len(self.vectors))
        return tokens, list(compress(lowered, has_row)), rows[counts > 0]
