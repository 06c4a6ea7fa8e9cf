"""Recurrent layers. A batch is a concatenation of sequences of any lengths, without padding."""

import math
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from w2v.nn import Floats, Mask
from w2v.nn.kernel import PackedMatrix, Recurrence
from w2v.nn.layers import Lookups, apply_linear, concatenate_branches
from w2v.nn.parameters import Layer, Parameter, Tape

Cell = Literal["lstm", "tanh", "relu"]

RELU_IDENTITY_SCALE = 0.5  # at 1, the state of a long sequence grows without bound


class Sequences:
    """How the rows of a batch divide into sequences. A length may be 0.

    The recurrent state is zeroed before each row that `resets` marks.
    """

    def __init__(self, lengths: ArrayLike, resets: Mask | None = None) -> None:
        lengths = np.asarray(lengths, np.int64)
        self.row_count = int(lengths.sum())
        self.resets = np.zeros(self.row_count, np.bool_) if resets is None else resets
        self.longest_first = np.argsort(-lengths, kind="stable")
        self._lengths = lengths[self.longest_first]
        self._stops = lengths.cumsum()[self.longest_first]

    def create_recurrence(self, cell: Cell, units: int, reverse: bool) -> Recurrence:
        starts, direction = (self._stops - 1, -1) if reverse else (self._stops - self._lengths, 1)
        return Recurrence(cell, units, starts, self._lengths, direction, self.resets)


class Recurrent(Layer):
    """h(t) = cell(x(t) @ input_weights + h(t - 1) @ state_weights + bias)

    An LSTM's columns are those of its input, forget, candidate and output gates.
    """

    def __init__(self, inputs: int, units: int, cell: Cell, reverse: bool = False) -> None:
        self.units, self.cell, self.reverse = units, cell, reverse
        self.state_size, width = (2 * units, 4 * units) if cell == "lstm" else (units, units)
        self.input_weights = Parameter(inputs, width, spread=math.sqrt(3 / inputs))
        if cell == "relu":  # Le, Jaitly and Hinton 2015
            identity = RELU_IDENTITY_SCALE * np.eye(units, dtype=np.float32)
            self.state_weights = Parameter(units, width, center=identity)
        else:
            self.state_weights = Parameter(units, width, spread=math.sqrt(1 / units))
        self.bias = Parameter(width)

    def __call__(
        self,
        x: Floats | Lookups,
        sequences: Sequences,
        tape: Tape | None,
        state: Floats | None = None,
    ) -> Floats:
        """`state` holds each sequence's initial state, and is overwritten with its final state.

        No gradient flows into `state`, which truncates back-propagation through time.
        """
        gates, row_count = apply_linear(x, self.input_weights, tape), sequences.row_count
        if not len(gates) == row_count == len(sequences.resets) > 0:
            raise ValueError(f"the sequences have {row_count} rows, and the input {len(gates)}")
        order = sequences.longest_first
        if state is None:
            state = np.zeros((len(order), self.state_size), np.float32)
        recurrence = sequences.create_recurrence(self.cell, self.units, self.reverse)
        weights, bias, sorted_state = self.state_weights.values, self.bias.values, state[order]
        y = np.empty((row_count, self.units), np.float32)
        previous_states = np.empty((row_count, self.state_size), np.float32) if tape else None
        recurrence.forward(PackedMatrix(weights), bias, gates, sorted_state, y, previous_states)
        state[order] = sorted_state
        if tape and previous_states is not None:

            def backward(gradient: Floats) -> Floats:
                recurrence.backward(PackedMatrix(weights.T), gates, previous_states, gradient)
                d_sums = gates  # overwritten in place
                tape.add(self.state_weights, previous_states[:, : self.units].T @ d_sums)
                tape.add(self.bias, d_sums.sum(axis=0))
                return d_sums

            tape.record(backward)
        return y


class Bidirectional(Layer):
    """A forward and a reverse recurrent layer. The output has 2 * `units` columns."""

    def __init__(self, inputs: int, units: int, cell: Cell) -> None:
        self.directions = [Recurrent(inputs, units, cell, reverse) for reverse in (False, True)]

    def __call__(self, x: Floats | Lookups, sequences: Sequences, tape: Tape | None) -> Floats:
        branches = [partial(layer, x, sequences) for layer in self.directions]
        return concatenate_branches(branches, tape)
