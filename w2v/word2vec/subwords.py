"""Training with subwords: each word's input is the mean of its own row and its n-grams' rows."""

import numpy as np
from numpy.typing import NDArray

from w2v.vectors.blocks import build_matrix_blockwise
from w2v.vectors.geometry import Matrix, compute_weighted_sums


class SubwordIds:
    """Word w is the mean of the matrix rows `rows[starts[w]:starts[w + 1]]`.

    The first is its own row, w. The rows of `buckets` follow those of the words.
    """

    def __init__(
        self,
        starts: NDArray[np.int64],
        hashes: NDArray[np.uint32],
        lacks_ngrams: NDArray[np.bool_],
        buckets: NDArray[np.uint32] | None = None,
    ) -> None:
        """Takes the result of `Ngrams.hash_words`. `buckets` is a sorted superset of `hashes`."""
        self.buckets, indices = np.unique(hashes, return_inverse=True)
        if buckets is not None:
            self.buckets, indices = buckets, np.searchsorted(buckets, self.buckets)[indices]
        lengths = np.diff(starts)
        ngram_rows = indices[np.repeat(~lacks_ngrams, lengths)].astype(np.int32) + len(lengths)
        lengths[lacks_ngrams] = 0
        self.counts = lengths + 1
        self.starts = np.append(0, np.cumsum(self.counts))
        own_rows = np.arange(len(lengths))
        self.rows = np.insert(ngram_rows, self.starts[:-1] - own_rows, own_rows)
        self.max_count = int(self.counts.max())

    def compose(self, matrix: Matrix, words: NDArray[np.intp]) -> Matrix:
        """The mean of each word's rows."""

        def compute_means(block: slice) -> Matrix:
            block_words = words[block]
            counts, old_starts = self.counts[block_words], self.starts[block_words]
            starts = np.append(0, np.cumsum(counts))
            shifts = old_starts - starts[:-1]
            indices = np.repeat(shifts, counts) + np.arange(int(starts[-1]))
            rows = self.rows[indices].astype(np.int64)
            sums = compute_weighted_sums(matrix, starts, rows, np.ones(len(rows), np.float32))
            return sums / counts[:, None].astype(np.float32)

        return build_matrix_blockwise(compute_means, len(words), matrix.shape[1])

    def estimate_collision_rate(self, frequencies: NDArray[np.float64]) -> float:
        """How often the other words use a row, for a random row of a random token of the text."""
        own = np.repeat(frequencies, self.counts)
        others = np.bincount(self.rows, own)[self.rows] - own
        return float(np.average(others, weights=own / np.repeat(self.counts, self.counts)))
