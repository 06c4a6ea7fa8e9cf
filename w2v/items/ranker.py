"""A linear ranker of all items for a session, and the fitting of its weights.

The cosines are linear in an item's unit vector, so they cost one matrix product together. The
other features belong to the item alone, or are zero for all but a few items. The search is exact.
"""

from contextlib import nullcontext
from copy import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import SENTENCE_END
from w2v.items._scoring import TopItems, compute_sparse_features, sum_unit_vectors
from w2v.items.cooccurrences import Cooccurrences
from w2v.items.sessions import Items, Offsets, Sessions
from w2v.runtime.threads import limit_blas_threads, parallel_map
from w2v.vectors import WordVectors
from w2v.vectors.blocks import parallel_for, split_row_blocks
from w2v.vectors.geometry import Matrix, invert_norms
from w2v.vectors.search.index import Matches

# Saved models hold weights in this order. A triple has a weight for each decay of `_scoring`.
# Fitting starts from these values, and a small sample leaves the weights near them.
DEFAULT_WEIGHTS = np.array(
    [
        *(0, 1.5, 0),  # the cosine
        *(0.3, 0, 0, 0),  # the item's log count, its square, and its log counts at session ends
        *(0, 0.6, 0),  # the log of the forward count
        *(0, 0.2, 0),  # the log of the backward count
        *(0, 1, 0),  # both counts over the geometric mean of the two items' counts
        *(0, 0, 0, 0),  # in the session: at all, how often, how recently; the item's repeat rate
    ],
    np.float32,
)
COSINE_WEIGHTS = np.eye(len(DEFAULT_WEIGHTS), dtype=np.float32)[1]
COSINES, ITEM_FEATURES, SPARSE_FEATURES = slice(0, 3), slice(3, 7), slice(7, None)
SEEN_COLUMN = 9  # of the sparse features

BATCH_SESSIONS, BLOCK_VALUES = 256, 1 << 19
SCORE_TOLERANCE = 1e-3  # above the rounding error between two ways to compute a score
FIT_CANDIDATES, FIT_ROUNDS = 100, 2
L2_PENALTY, MAX_NEWTON_STEPS, MIN_LOSS_DECREASE = 2.0, 30, 0.01


class Ranker:
    """Items are rows of `vectors`, and no session may be empty."""

    def __init__(self, vectors: WordVectors, cooccurrences: Cooccurrences, weights: Matrix) -> None:
        self._rows, self._scales = vectors.index.rows[:], invert_norms(vectors.lengths)
        self.is_item = np.ones(len(vectors), bool)
        if SENTENCE_END in vectors.spellings:
            self.is_item[vectors.row(SENTENCE_END)] = False
        self._offsets, self._neighbors = cooccurrences.offsets, cooccurrences.neighbors
        counts, repeats, last, second_last = cooccurrences.item_counts.T.astype(np.float32)
        logs = np.log1p([counts, last, last + second_last])
        self._item_features = np.column_stack([logs[0], logs[0] ** 2 / 10, *logs[1:]])
        self._repeat_rates = np.log((repeats + 0.5) / (counts + 5))
        forward, backward = cooccurrences.counts.T
        scales = (counts + 1) ** -0.5
        ratios = (forward + backward) * scales.repeat(np.diff(self._offsets))
        ratios *= scales[self._neighbors]
        self._pair_features = np.column_stack([np.log1p(cooccurrences.counts), ratios])
        self._set_weights(weights)

    def replace_weights(self, weights: Matrix) -> Self:
        """A ranker that shares the features of this one."""
        (ranker := copy(self))._set_weights(weights)
        return ranker

    def _set_weights(self, weights: Matrix) -> None:
        self.weights, self._is_cosine = weights, np.array_equal(weights, COSINE_WEIGHTS)
        self._priors = np.where(self.is_item, self._item_features @ weights[ITEM_FEATURES], -np.inf)

    def rank_items(
        self,
        sessions: Sessions,
        top: int,
        is_allowed: NDArray[np.bool_] | None = None,
        exclude_seen: bool = False,
        answers: Items | None = None,
    ) -> Matches:
        """The `top` items for each session, other than its last item. Earlier rows win ties.

        With `answers`, a session's search ends as soon as `top` items outscore its answer. So its
        results are exact only if they include the answer.
        """
        priors = self._priors if is_allowed is None else np.where(is_allowed, self._priors, -np.inf)
        shape = len(sessions), top
        matches = Matches(np.full(shape, -1), np.full(shape, -np.inf, np.float32))

        def rank_batch(batch: slice) -> None:
            part = sessions[batch]
            sums = sum_unit_vectors(part, self._rows, self._scales)
            queries = self.weights[COSINES] @ sums
            if self._is_cosine:
                queries *= invert_norms(np.linalg.norm(queries.astype(float), axis=1))[:, None]
            starts, candidates, features = self._compute_sparse_features(part)
            bonuses = features @ self.weights[SPARSE_FEATURES]
            bonuses[features[:, SEEN_COLUMN] > 0 if exclude_seen else starts[:-1]] = -np.inf
            best = TopItems(top, self._scales, priors, starts, candidates, bonuses)
            active, start = np.arange(len(part)), 0
            limits = np.full(len(part), np.inf)
            if answers is not None:
                items = answers[batch]
                limits = np.vecdot(queries, self._rows[items]) * self._scales[items] + priors[items]
                entries = np.flatnonzero(candidates == items.repeat(np.diff(starts)))
                limits[starts.searchsorted(entries, "right") - 1] += bonuses[entries]
                limits += SCORE_TOLERANCE
            while len(active) and start < len(priors):
                rows = self._rows[start : start + BLOCK_VALUES // len(active)]
                floors = best.add_block(active, queries[active] @ rows.T, start)
                active, start = active[floors <= limits[active]], start + len(rows)
            best.write(matches.rows[batch], matches.scores[batch])

        batches = split_row_blocks(len(sessions), 1, BATCH_SESSIONS)
        with limit_blas_threads() if len(sessions) > 1 else nullcontext():
            parallel_for(rank_batch, batches, serial=len(batches) == 1)
        return matches

    def compute_features(self, sessions: Sessions, items: Items) -> Matrix:
        """The features of `items`, which has a row of distinct items for each session."""
        sums = sum_unit_vectors(sessions, self._rows, self._scales)
        cosines = self._rows[items] @ sums.mT * self._scales[items, None]
        starts, _, features = self._compute_sparse_features(sessions, items)
        sparse = features[starts[:-1, None] + np.arange(items.shape[1])]
        return np.concatenate([cosines, self._item_features[items], sparse], axis=2)

    def _compute_sparse_features(
        self, sessions: Sessions, required: Items | None = None
    ) -> tuple[Offsets, Items, Matrix]:
        required = np.empty((len(sessions), 0), np.int32) if required is None else required
        tables = self._offsets, self._neighbors, self._pair_features, self._repeat_rates
        return compute_sparse_features(sessions, *tables, required)

    @limit_blas_threads()
    def fit_weights(self, sessions: Sessions, answers: Items) -> Matrix:
        """The weights that maximise the likelihood of each answer among its session's best items.

        Each round selects these items with the weights of the round before.
        """
        top, weights = min(FIT_CANDIDATES, int(self.is_item.sum()) - 1), self.weights
        for _ in range(FIT_ROUNDS):
            matches = self.replace_weights(weights).rank_items(sessions, top, answers=answers)
            items = matches.rows.astype(np.int32)
            is_answer = items == answers[:, None]
            if not (is_found := is_answer.any(axis=1)).any():
                break
            found, items = sessions.select_sessions(is_found), items[is_found]
            batches = split_row_blocks(len(found), top * self._rows.shape[1])
            parts = parallel_map(
                lambda part: self.compute_features(*part), [(found[b], items[b]) for b in batches]
            )
            weights = fit_softmax(np.concatenate(list(parts)), is_answer[is_found])
        return weights


def fit_softmax(features: Matrix, is_answer: NDArray[np.bool_]) -> Matrix:
    """Newton's method, with an L2 penalty on the distance from DEFAULT_WEIGHTS.

    `features` has a matrix for each session, of which `is_answer` selects one row.
    """
    features = features - features[is_answer][:, None]  # so that each answer scores 0
    weights, identity = DEFAULT_WEIGHTS, np.eye(len(DEFAULT_WEIGHTS))

    def compute_loss(weights: Matrix) -> tuple[float, Matrix]:
        """The loss, and the probability of each row."""
        scores = features @ weights
        peaks = scores.max(axis=1, keepdims=True)
        totals = (exponentials := np.exp(scores - peaks)).sum(axis=1, keepdims=True)
        penalty = L2_PENALTY / 2 * np.sum((weights - DEFAULT_WEIGHTS) ** 2)
        return (np.log(totals) + peaks).sum(dtype=float) + penalty, exponentials / totals

    loss, probabilities = compute_loss(weights)
    for _ in range(MAX_NEWTON_STEPS):
        means = probabilities[:, None] @ features
        gradient = means.sum(axis=(0, 1), dtype=float) + L2_PENALTY * (weights - DEFAULT_WEIGHTS)
        deviations = features - means
        deviations *= np.sqrt(probabilities)[..., None]
        hessian = (deviations.mT @ deviations).sum(axis=0, dtype=float) + L2_PENALTY * identity
        step, old_loss = np.linalg.solve(hessian, gradient).astype(np.float32), loss
        while (result := compute_loss(weights - step))[0] > old_loss:
            step /= 2
        weights, (loss, probabilities) = weights - step, result
        if old_loss - loss < MIN_LOSS_DECREASE:
            break
    return weights
