"""Output layers. Each returns the log probability of its targets, whose negative is the loss."""

import math
from collections.abc import Sequence

import numpy as np

from w2v.nn import Floats, Ids, Indices, kernel
from w2v.nn.parameters import Factors, Layer, Parameter, Tape

BLOCK_ROWS = 256  # so that a block's logits stay in cache


class Softmax(Layer):
    """The full softmax. Passing an embedding's table as `weights` ties the two."""

    def __init__(self, inputs: int, outputs: int, weights: Parameter | None = None) -> None:
        self.weights = weights or Parameter(outputs, inputs, spread=math.sqrt(1 / inputs))
        self.bias = Parameter(outputs)

    def compute_logits(self, x: Floats) -> Floats:
        """The unnormalized log probability of every output."""
        logits: Floats = x @ self.weights.values.T + self.bias.values
        return logits

    def initialize_bias(self, counts: Indices) -> None:
        """Initialize the biases to the log unigram probabilities, with add-one smoothing."""
        self.bias.center = compute_log_frequencies(counts + 1)

    def __call__(self, x: Floats, targets: Ids, tape: Tape | None) -> Floats:
        """The natural log of each target's probability. This is the last step on a tape."""
        weights, bias = self.weights.values, self.bias.values
        if not tape:
            return _predict(x, weights, bias, targets)
        log_probs, d_x, d_weights, d_bias = _compute_gradients(x, weights, bias, targets)
        tape.add(self.weights, d_weights)
        tape.add(self.bias, d_bias)
        tape.record(lambda _: d_x)
        return log_probs


class TwoLevelSoftmax(Layer):
    """A softmax over a shortlist of outputs and the classes, then one within the target's class.

    Class k holds the outputs from `edges[k]` to `edges[k + 1]`. The shortlist is the frequent
    outputs before `edges[0]`, so most tokens need only the first level.
    """

    def __init__(self, inputs: int, edges: Sequence[int], weights: Parameter | None = None) -> None:
        self.words = Softmax(inputs, edges[-1], weights)
        self.classes = Softmax(inputs, len(edges) - 1)
        self.edges = np.array(edges, np.int32)

    def initialize_bias(self, counts: Indices) -> None:
        self.words.initialize_bias(counts)
        totals = np.add.reduceat(counts + 1, [0, *self.edges[:-1]])
        self.classes.bias.center = compute_log_frequencies(totals)[1:]

    def __call__(self, x: Floats, targets: Ids, tape: Tape | None) -> Floats:
        words, classes, shortlist = self.words, self.classes, int(self.edges[0])
        weights, bias = words.weights.values, words.bias.values
        class_ids = self.edges.searchsorted(targets, "right").astype(np.int32) - 1
        first_level = (
            np.concatenate([weights[:shortlist], classes.weights.values]),
            np.concatenate([bias[:shortlist], classes.bias.values]),
            np.where(class_ids < 0, targets, shortlist + class_ids),
        )
        rare = np.argsort(class_ids, kind="stable")[np.count_nonzero(class_ids < 0) :]
        present, counts = np.unique(class_ids[rare], return_counts=True)
        starts, sizes = self.edges[present], np.diff(self.edges)[present]
        x_rare, row_counts = x[rare], counts.astype(np.int32)
        second_level = kernel.ClassSoftmax(weights, bias, starts, sizes, row_counts)
        if not tape:
            log_probs = _predict(x, *first_level)
            log_probs[rare] += second_level.predict(x_rare, targets[rare])
            return log_probs

        log_probs, d_x, d_weights, d_bias = _compute_gradients(x, *first_level)
        tape.add(words.weights, d_weights[:shortlist])
        tape.add(words.bias, d_bias[:shortlist])
        tape.add(classes.weights, d_weights[shortlist:])
        tape.add(classes.bias, d_bias[shortlist:])
        within, d_rare, d_logits, d_bias = second_level.compute_gradients(x_rare, targets[rare])
        log_probs[rare] += within
        d_x[rare] += d_rare
        tape.add_rows(words.weights, d_logits, starts, sizes, Factors(x_rare, row_counts))
        tape.add_rows(words.bias, d_bias, starts, sizes)
        tape.record(lambda _: d_x)
        return log_probs


def compute_class_edges(counts: Indices, shortlist: int, class_count: int) -> list[int]:
    """The edges of at most `class_count` classes over the outputs after the shortlist.

    `counts` is descending. Equal sums of sqrt(count) minimize the second level's expected cost.
    """
    sums = np.sqrt(counts[shortlist:] + 1).cumsum()
    inner = 1 + sums.searchsorted(sums[-1] * np.arange(1, class_count) / class_count)
    return sorted({shortlist, *(shortlist + inner).tolist(), len(counts)})


def _predict(x: Floats, weights: Floats, bias: Floats, targets: Ids) -> Floats:
    parts = [slice(start, start + BLOCK_ROWS) for start in range(0, len(x), BLOCK_ROWS)]
    return np.concatenate([kernel.softmax(x[p] @ weights.T, bias, targets[p], None) for p in parts])


def _compute_gradients(
    x: Floats, weights: Floats, bias: Floats, targets: Ids
) -> tuple[Floats, ...]:
    """The log probabilities, and the loss's gradient for each of the first three arguments."""
    d_logits, d_bias = x @ weights.T, np.zeros_like(bias)
    log_probs = kernel.softmax(d_logits, bias, targets, d_bias)  # replaces the logits in place
    return log_probs, d_logits @ weights, d_logits.T @ x, d_bias


def compute_log_frequencies(counts: Indices) -> Floats:
    log_probs: Floats = np.log(counts / counts.sum()).astype(np.float32)
    return log_probs
