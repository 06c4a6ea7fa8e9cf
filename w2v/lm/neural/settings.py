"""The settings of a neural language model. A field that is None is derived from the corpus."""

import math
from dataclasses import dataclass

from w2v.errors import require
from w2v.lm.neural.network import MAX_LAYERS, Architecture, Model
from w2v.nn import Indices
from w2v.nn.fitting import FitSettings
from w2v.nn.recurrent import Cell
from w2v.nn.softmax import compute_class_edges
from w2v.settings import IntegerRange, Range, Settings, declare_field, inherit_field

DEFAULT_SIZE = 256
WORDS_PER_CLASS = 500
NNLM_STEPS = 4  # the NNLM has no state, so a batch is many short passages
MAX_DEFAULT_EPOCHS = 30
LSTM_RATE, OTHER_RATE = 0.006, 0.003


@dataclass(frozen=True)
class NeuralSettings(Settings):
    model: Model = "rnn"
    cell: Cell = declare_field("lstm", "rnn: an LSTM, or a plain cell with this activation.")
    order: int = declare_field(6, allowed=IntegerRange(2, 100))  # the NNLM reads order - 1 words
    size: int | None = declare_field(
        None,
        "Values in each word vector.",
        IntegerRange(1),
        shown=f"{DEFAULT_SIZE}, or that of -vectors",
    )
    hidden: int | None = declare_field(
        None, "Units in each hidden layer.", IntegerRange(1), shown="-size"
    )
    layers: int = declare_field(1, "Hidden layers.", IntegerRange(1, MAX_LAYERS))
    tie: bool | None = declare_field(
        None, "1 uses the word vectors in the output layer too.", shown="1 unless -freeze"
    )
    freeze: bool = declare_field(False, "1 keeps the -vectors as they are.")
    classes: int | None = declare_field(
        None,
        "Frequency classes in a two-level softmax; 0 for the full softmax.",
        IntegerRange(0),
        shown=f"one for {WORDS_PER_CLASS} words, or 0 for few words",
    )
    shortlist: int = declare_field(
        1000, "The N most frequent words need no class.", IntegerRange(1)
    )
    min_count: int = declare_field(1, allowed=Range(0))  # rarer words become <unk>
    max_vocab: int | None = declare_field(100_000, allowed=Range(1))
    iter: int | None = inherit_field(
        FitSettings, "iter", default=None, shown="8 for a million tokens, fewer for more"
    )
    alpha: float | None = inherit_field(
        FitSettings, "alpha", default=None, shown=f"{LSTM_RATE} for an LSTM, else {OTHER_RATE}"
    )
    batch: int | None = declare_field(
        None, "Tokens for each update.", IntegerRange(1), shown="64 to 4096, by the corpus's size"
    )
    bptt: int = declare_field(
        32, "rnn: the steps in time that gradients flow back through.", IntegerRange(1)
    )
    dropout: float | None = declare_field(
        None,
        "The fraction of units dropped.",
        Range(0, lt=1),
        shown="0.2, less from 3 million tokens",
    )
    lone: float = declare_field(
        0.1, "The fraction of lines trained on without the lines before them.", Range(0, 1)
    )
    clip: float = inherit_field(FitSettings, "clip")
    decay: float = inherit_field(FitSettings, "decay", default=0.1)
    patience: int = inherit_field(
        FitSettings, "patience", help="Stop after N epochs that do no better; 0 holds nothing out."
    )
    seed: int = inherit_field(FitSettings, "seed")

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            not (self.tie and self.freeze),
            t"`tie=True` trains the vectors that `freeze=True` keeps",
        )

    def resolve(self, counts: Indices, token_count: int, size: int | None) -> ResolvedSettings:
        """For a corpus with these word counts, and pretrained vectors of `size`, if any."""
        architecture, is_rnn = self.resolve_architecture(counts, size), self.model == "rnn"
        epochs = min(max(round(8 * math.sqrt(1e6 / token_count)), 1), MAX_DEFAULT_EPOCHS)
        alpha = LSTM_RATE if architecture.cell == "lstm" else OTHER_RATE
        alpha *= min(1, math.sqrt(DEFAULT_SIZE / architecture.hidden))
        batch = self.batch or min(max(1 << round(math.log2(token_count) / 2), 64), 4096)
        step_count = min(batch, self.bptt if is_rnn else NNLM_STEPS)
        dropout = 0.2 if token_count < 3e6 else 0.1 if token_count < 2e7 else 0.0
        return ResolvedSettings(
            iter=self.iter or epochs,
            alpha=self.alpha or alpha,
            clip=self.clip,
            decay=self.decay,
            patience=self.patience,
            seed=self.seed,
            architecture=architecture,
            passage_count=batch // step_count,
            step_count=step_count,
            dropout=dropout if self.dropout is None else self.dropout,
            lone=self.lone,
        )

    def resolve_architecture(self, counts: Indices, pretrained_size: int | None) -> Architecture:
        size = self.size or pretrained_size or DEFAULT_SIZE
        rare_count = len(counts) - self.shortlist
        classes = self.classes
        if classes is None:
            classes = rare_count // WORDS_PER_CLASS if rare_count > self.shortlist else 0
        edges = (
            compute_class_edges(counts, self.shortlist, classes)
            if classes and rare_count > 0
            else ()
        )
        return Architecture(
            model=self.model,
            cell=self.cell if self.model == "rnn" else "tanh",
            words=len(counts),
            context=1 if self.model == "rnn" else self.order - 1,
            size=size,
            hidden=self.hidden or size,
            layers=self.layers,
            tie=not self.freeze if self.tie is None else self.tie,
            class_edges=tuple(edges),
        )


@dataclass(frozen=True, kw_only=True)
class ResolvedSettings(FitSettings):
    """The settings of one run, with no default left open. A checkpoint stores them."""

    architecture: Architecture
    passage_count: int  # in a batch
    step_count: int  # the tokens of each passage in a batch
    dropout: float
    lone: float

    @property
    def batch_size(self) -> int:
        return self.passage_count * self.step_count
