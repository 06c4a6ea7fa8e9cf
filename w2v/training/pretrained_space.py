"""Training beside pretrained vectors that came without the rest of their model.

Such vectors have any scale, while the learning rates suit only one. And a prediction learns no
bias, so its inputs must share a direction which says that most words are unlikely. Beside vectors
that lack it, the trained words alone would grow it, and so become each other's neighbours.
Training therefore runs on a shifted and scaled copy, and the result is transformed back.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.runtime.threads import limit_blas_threads
from w2v.training.pretrained import Indices, PretrainedVectors, interpolate_rows
from w2v.training.results import FREQUENT_WORD_COUNT
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.geometry import Matrix, compute_row_norms, normalize_rows
from w2v.vectors.whitening import can_whiten, compute_mean_row, fit_affine_map

# In the training space, rows lie about this far from their centre, which lies this far from zero.
TRAINING_SPREAD, TRAINING_BIAS = 3.0, 2.4
# A row further than this many spreads from the centre would make the usual rates diverge.
MAX_SPREADS = 4


@dataclass(frozen=True)
class PretrainedSpaceTransform:
    vectors: Matrix
    indices: Indices  # of their words in the vocabulary
    # By vocabulary index: 0 keeps a pretrained vector bit for bit, and 1 takes the trained one.
    interpolation_weights: NDArray[np.float32]
    # False if training starts from the rows that were whitened into `vectors`.
    is_shifted: bool

    @classmethod
    def create(
        cls,
        pretrained: PretrainedVectors,
        indices: Indices,
        interpolation_weights: NDArray[np.float32],
        is_shifted: bool = True,
    ) -> Self:
        indices, vectors = pretrained.select_trained(indices)
        weights = np.ones(len(interpolation_weights), np.float32)
        weights[indices] = interpolation_weights[indices]
        return cls(vectors, indices, weights, is_shifted)

    def transform_to_training_space(self) -> Matrix:
        """`vectors` with a shared direction, at a length that suits the usual rates."""
        centre, spread = _measure_centre_and_spread(self.vectors[:FREQUENT_WORD_COUNT])
        rows = self.vectors - centre
        rows *= TRAINING_SPREAD / spread / _measure_excess(rows, spread)
        rows += TRAINING_BIAS * normalize_rows(centre[None])
        return rows

    def shift_new_rows(self, rows: Matrix) -> None:
        """Move the random rows of new words to the centre of the pretrained words' rows."""
        new_indices = np.setdiff1d(np.arange(len(rows)), self.indices)
        rows[new_indices] += compute_mean_row(rows[self.indices[:FREQUENT_WORD_COUNT]])

    @limit_blas_threads()
    def inverse_transform(self, rows: Matrix) -> None:
        """Turn the trained rows of the whole vocabulary into the result, in place."""
        frequent = self.vectors[:FREQUENT_WORD_COUNT]
        transform = self._fit_inverse(rows[self.indices[:FREQUENT_WORD_COUNT]], frequent)
        centre, spread = _measure_centre_and_spread(frequent)
        median_distance = float(np.median(compute_row_norms(frequent - centre))) or 1
        is_new = np.ones(len(rows), bool)
        is_new[self.indices] = False
        for block in split_row_blocks(*rows.shape):
            rows[block], new = transform(rows[block]), is_new[block]
            if self.is_shifted:
                # A rare word has hardly left the centre, where it would be near all other such.
                rows[block][new] = centre + median_distance * normalize_rows(
                    rows[block][new] - centre
                )
        for block in split_row_blocks(*self.vectors.shape):
            indices = self.indices[block]
            old, trained = self.vectors[block], rows[indices]
            if self.is_shifted:
                trained += (trained - centre) * (_measure_excess(old - centre, spread) - 1)
            rows[indices] = interpolate_rows(old, trained, self.interpolation_weights[indices])

    def _fit_inverse(self, trained: Matrix, targets: Matrix) -> Callable[[Matrix], Matrix]:
        if not self.is_shifted:
            whiten = fit_affine_map(normalize_rows(trained), normalize_rows(targets))
            return lambda rows: normalize_rows(whiten(normalize_rows(rows)))
        if not self.interpolation_weights[self.indices].any():
            return fit_affine_map(trained, targets)
        # A regression on the old vectors would drop what the rows have learned since.
        trained_centre, trained_spread = _measure_centre_and_spread(trained)
        centre, spread = _measure_centre_and_spread(targets)
        return lambda rows: centre + (rows - trained_centre) * np.float32(spread / trained_spread)


@limit_blas_threads()
def transform_context(context: Matrix, inputs: Matrix, vectors: Matrix) -> Matrix:
    """Context rows whose products with `vectors` are those of `context` with `inputs`.

    The products agree as closely as a linear map allows, by least squares on the frequent words.
    """
    source, target = (rows[:FREQUENT_WORD_COUNT].astype(np.float64) for rows in (vectors, inputs))
    to_inputs = np.linalg.lstsq(source.T @ source, source.T @ target, rcond=1e-8)[0]
    transformed: Matrix = context @ to_inputs.T.astype(np.float32)
    return transformed


def _measure_centre_and_spread(rows: Matrix) -> tuple[Matrix, float]:
    """The mean and the rows' distance from it. The mean of a few rows is noise, and taken as 0."""
    centre = compute_mean_row(rows) if can_whiten(rows) else np.zeros_like(rows[0])
    distances = compute_row_norms(rows - centre)
    median, far = np.median(distances), np.quantile(distances, 0.99, method="lower")
    # After little training, most rows are still the short noise that they started as.
    return centre, float(max(median, far / MAX_SPREADS)) or 1


def _measure_excess(centred: Matrix, spread: float) -> Matrix:
    """A column of the factors, each at least 1, by which the rows exceed MAX_SPREADS."""
    return np.maximum(compute_row_norms(centred) / (MAX_SPREADS * spread), 1).astype(np.float32)[
        :, None
    ]
