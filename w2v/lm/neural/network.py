"""The feed-forward and recurrent networks that predict the next word, and their input batches."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from w2v.lm.language_model import END, START
from w2v.nn import Floats, Ids, Indices
from w2v.nn.layers import Dense, Embedding, Lookups, apply_dropout
from w2v.nn.parameters import Layer, Tape
from w2v.nn.recurrent import Cell, Recurrent, Sequences
from w2v.nn.softmax import Softmax, TwoLevelSoftmax

Model = Literal["nnlm", "rnn"]
MAX_LAYERS = 100


@dataclass(frozen=True)
class Architecture:
    model: Model
    cell: Cell
    words: int
    context: int  # the input words at each step
    size: int
    hidden: int
    layers: int
    tie: bool
    class_edges: tuple[int, ...]  # empty for the full softmax


class Network(Layer):
    def __init__(self, shape: Architecture) -> None:
        self.architecture = shape
        self.embedding = Embedding(shape.words, shape.size)
        self.stack: list[Dense | Recurrent] = [
            Recurrent(inputs, shape.hidden, shape.cell)
            if shape.model == "rnn"
            else Dense(inputs, shape.hidden, "tanh")
            for inputs in [shape.context * shape.size, *[shape.hidden] * (shape.layers - 1)]
        ]
        width, tied = (shape.size, self.embedding.table) if shape.tie else (shape.hidden, None)
        self.projection = Dense(shape.hidden, width) if width != shape.hidden else None
        self.output = (
            TwoLevelSoftmax(width, shape.class_edges, tied)
            if shape.class_edges
            else Softmax(width, shape.words, tied)
        )

    def create_states(self, passage_count: int) -> Floats:
        """The zero recurrent state of each layer and passage."""
        top = self.stack[-1]
        size = top.state_size if isinstance(top, Recurrent) else 0
        return np.zeros((len(self.stack), passage_count, size), np.float32)

    def __call__(
        self, window: Window, states: Floats, tape: Tape | None, dropout_rate: float = 0
    ) -> Floats:
        """The natural log of each target's probability. Updates `states` in place."""
        x: Floats | Lookups = self.embedding.lookup_unique(window.contexts, tape, dropout_rate)
        for layer, state in zip(self.stack, states, strict=True):
            if isinstance(layer, Recurrent):
                y = layer(x, window.sequences, tape, state)
            else:
                y = layer(x, tape)
            x = y = apply_dropout(y, dropout_rate, tape)
        if self.projection:
            y = self.projection(y, tape)
        return self.output(y, window.targets, tape)


class Window(NamedTuple):
    """A few time steps of several passages."""

    indices: Indices  # of the targets in the text
    contexts: Ids  # the tokens before each target, oldest first
    targets: Ids
    sequences: Sequences


class PassageBatch:
    """Passage k is the `lengths[k]` tokens of `ids` from `starts[k]` on.

    The context is reset at each index in `resets`: earlier tokens read as END, as at the start of
    a text, and a recurrent state is zeroed.
    """

    def __init__(self, ids: Ids, starts: Indices, lengths: Indices, resets: Indices) -> None:
        self.starts, self.lengths = starts, lengths
        self._rows = ids - (ids > START)  # <s> has no row
        self._resets = np.sort(np.append(resets, 0))

    def get_window(self, selected: slice | Indices, step: int, steps: int, width: int) -> Window:
        """Up to `steps` tokens of the `selected` passages from `step` on, with `width` inputs."""
        lengths = np.clip(self.lengths[selected] - step, 0, steps)
        stops = lengths.cumsum()
        indices = np.repeat(self.starts[selected] + step - (stops - lengths), lengths)
        indices += np.arange(len(indices))
        last_resets = self._resets[self._resets.searchsorted(indices, "right") - 1]
        context_indices = indices[:, None] - np.arange(width, 0, -1)
        contexts = self._rows.take(context_indices, mode="clip")
        contexts[context_indices < last_resets[:, None]] = END
        sequences = Sequences(lengths, last_resets == indices)
        return Window(indices, contexts, self._rows[indices], sequences)
