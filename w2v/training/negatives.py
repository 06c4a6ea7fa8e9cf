"""The distribution from which negative sampling draws."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.training.sampling import build_alias_table

DEFAULT_EXPONENT = 0.75


def compute_negative_weights(counts: NDArray[np.int64], exponent: float) -> NDArray[np.float64]:
    powers: NDArray[np.float64] = np.maximum(counts, 1.0) ** exponent
    return powers * (counts > 0)


class Batch(NamedTuple):
    """A prediction's negatives: `target_count` targets, with these `frequencies`, and draws."""

    frequencies: NDArray[np.float64]
    target_count: int
    pooled_count: int


class Negatives:
    """`count` negatives for each prediction, from a `pool` in which each draw serves `reuse` times.

    With a `fresh_window`, each context word within that window draws its own. With a `batch`, the
    negatives are other predictions' targets and `batch.pooled_count` draws, weighted to match.
    """

    def __init__(
        self,
        weights: NDArray[np.float64],
        count: int,
        pool: int,
        reuse: int,
        offset: float = 0,
        fresh_window: int = 0,
        batch: Batch | None = None,
    ) -> None:
        weights[0] = 0  # the sentence end
        self.probabilities = weights / weights.sum()
        self.table = build_alias_table(self.probabilities)
        self.count, self.offset, self.pool = count, offset, pool
        # The new draws for each word of text: the mean and the maximum.
        self.pooled_count = batch.pooled_count if batch else count
        self.refresh_rate = self.max_draws = self.pooled_count / reuse
        if batch:
            sampled = batch.target_count / batch.frequencies.sum() * batch.frequencies
            sampled += batch.pooled_count * self.probabilities
            importance = count * self.probabilities / np.maximum(sampled, np.finfo(float).tiny)
            self.importance_weights = importance.astype(np.float32)
        if fresh_window:
            self.refresh_rate, self.max_draws = count * (fresh_window + 1), count * 2 * fresh_window

    @property
    def untrained_loss(self) -> float:
        """With every logit at zero, less the offset."""
        positive, negative = np.logaddexp(0, [self.offset, -self.offset]).tolist()
        return float(positive + self.count * negative)

    def estimate_draw_rates(self, frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
        """How often each word is drawn for one token of text."""
        return self.probabilities * self.refresh_rate * float(frequencies.sum())

    def count_max_rows(self, token_count: int) -> int:
        """A bound on the output rows, targets included, that `token_count` tokens access."""
        return 2 * self.pool + token_count * (1 + math.ceil(self.max_draws))
