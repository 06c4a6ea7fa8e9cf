"""Feed-forward layers. Inputs and outputs are matrices with one row per token."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from w2v.nn import Floats, Ids, Mask, kernel
from w2v.nn.parameters import NO_GRADIENT, Layer, Parameter, Tape

Activation = Literal["linear", "tanh", "relu"]


class Lookups(NamedTuple):
    """A matrix in factored form: token t's row is the concatenation of `rows[indices[t]]`.

    Words repeat, so `apply_linear` multiplies far fewer rows than the full matrix has.
    """

    rows: Floats  # column c of `indices` points into rows[edges[c]:edges[c + 1]]
    indices: Ids
    edges: list[int]


class Embedding(Layer):
    """A lookup table. Rows marked in `frozen` get no gradient."""

    def __init__(self, rows: int, size: int) -> None:
        self.table = Parameter(rows, size, spread=0.1)
        self.frozen: Mask | None = None

    def __call__(self, ids: Ids, tape: Tape | None) -> Floats:
        """Where `ids` has several columns, their rows are concatenated."""
        if tape:

            def backward(gradient: Floats) -> Floats:
                rows, gradient = ids.ravel(), gradient.reshape(ids.size, -1)
                if self.frozen is not None:
                    is_trainable = ~self.frozen[rows]
                    rows, gradient = rows[is_trainable], gradient[is_trainable]
                tape.add_rows(self.table, gradient, rows)
                return NO_GRADIENT

            tape.record(backward)
        return self.table.values.take(ids, axis=0).reshape(len(ids), -1)

    def lookup_unique(self, ids: Ids, tape: Tape | None, drop_rate: float = 0) -> Lookups:
        """Look up each unique id of a column once, so all its occurrences get one dropout mask."""
        ids, row_count = ids.reshape(len(ids), -1), len(self.table.values)
        offsets = np.arange(ids.shape[1] + 1) * row_count
        keys, indices = np.unique(ids + offsets[:-1], return_inverse=True)
        rows = apply_dropout(self((keys % row_count).astype(np.int32), tape), drop_rate, tape)
        edges = keys.searchsorted(offsets).tolist()
        return Lookups(rows, indices.astype(np.int32).reshape(ids.shape), edges)


class Dense(Layer):
    """f(x @ weights + bias)"""

    def __init__(self, inputs: int, outputs: int, activation: Activation = "linear") -> None:
        self.weights = Parameter(inputs, outputs, spread=math.sqrt(3 / inputs))
        self.bias = Parameter(outputs)
        self.activation = activation

    def __call__(self, x: Floats | Lookups, tape: Tape | None) -> Floats:
        y = apply_linear(x, self.weights, tape)
        kernel.activate(self.activation, y, self.bias.values)
        if tape:

            def backward(gradient: Floats) -> Floats:
                d_sums = kernel.activate_backward(self.activation, y, gradient)
                tape.add(self.bias, d_sums.sum(axis=0))
                return d_sums

            tape.record(backward)
        return y


def apply_linear(x: Floats | Lookups, weights: Parameter, tape: Tape | None) -> Floats:
    """x @ weights"""
    if isinstance(x, Lookups):
        return _apply_linear_to_lookups(x, weights, tape)
    if tape:

        def backward(gradient: Floats) -> Floats:
            tape.add(weights, x.T @ gradient)
            d_x: Floats = gradient @ weights.values.T
            return d_x

        tape.record(backward)
    y: Floats = x @ weights.values
    return y


def _apply_linear_to_lookups(x: Lookups, weights: Parameter, tape: Tape | None) -> Floats:
    parts = [slice(*edges) for edges in pairwise(x.edges)]
    blocks = weights.values.reshape(len(parts), x.rows.shape[1], -1)
    products = np.empty((len(x.rows), blocks.shape[2]), np.float32)
    for part, block in zip(parts, blocks, strict=True):
        inputs, outputs = x.rows[part], products[part]
        np.matmul(inputs, block, out=outputs)
    if tape:

        def backward(gradient: Floats) -> Floats:
            d_products = kernel.gather_backward(gradient, x.indices, len(x.rows))
            d_blocks, d_rows = np.empty_like(blocks), np.empty_like(x.rows)
            for part, block, d_block in zip(parts, blocks, d_blocks, strict=True):
                rows, d_inputs, d_outputs = x.rows[part], d_rows[part], d_products[part]
                np.matmul(rows.T, d_outputs, out=d_block)
                np.matmul(d_outputs, block.T, out=d_inputs)
            tape.add(weights, d_blocks.reshape(weights.values.shape))
            return d_rows

        tape.record(backward)
    return kernel.gather(products, x.indices)


def apply_dropout(x: Floats, rate: float, tape: Tape | None) -> Floats:
    """In training, zero a fraction `rate` of the values and divide the rest by 1 - rate."""
    if not (tape and rate):
        return x
    seed = int(tape.rng.integers(1 << 32))
    tape.record(lambda gradient: kernel.apply_dropout(gradient, rate, seed))
    return kernel.apply_dropout(x, rate, seed)


def concatenate_branches(
    branches: Sequence[Callable[[Tape | None], Floats]], tape: Tape | None
) -> Floats:
    """Concatenate the outputs of branches that all read the same input, or all read ids."""
    if tape is None:
        return np.hstack([branch(None) for branch in branches])
    tapes = [tape.fork() for _ in branches]
    outputs = [branch(fork) for branch, fork in zip(branches, tapes, strict=True)]
    edges = np.cumsum([output.shape[1] for output in outputs[:-1]], dtype=int)

    def backward(gradient: Floats) -> Floats:
        parts = map(np.ascontiguousarray, np.hsplit(gradient, edges))
        first, *others = (fork.backward(part) for fork, part in zip(tapes, parts, strict=True))
        return sum(others, first)

    tape.record(backward)
    return np.hstack(outputs)
