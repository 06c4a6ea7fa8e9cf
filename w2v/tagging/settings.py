"""The tagger's settings, named after their flags."""

from dataclasses import dataclass

from w2v.nn.fitting import FitSettings
from w2v.nn.recurrent import Cell
from w2v.settings import IntegerRange, Range, Settings, declare_field, inherit_field

DEFAULT_SIZE = 100
MAX_LAYERS, MAX_UNITS = 16, 10_000
# By default a small training set gets smaller batches, more epochs and more dropout.
STEPS_PER_EPOCH, MIN_BATCH, MAX_BATCH = 64, 16, 1024
STEPS_PER_RUN, MIN_EPOCHS, MAX_EPOCHS = 1600, 10, 100
SMALL_SET_DROPOUT, LARGE_SET_DROPOUT, LARGE_SET_TOKENS = 0.4, 0.25, 100_000
FRACTION = Range(0, lt=1)


@dataclass(frozen=True, kw_only=True)
class Architecture(Settings):
    cell: Cell = declare_field("lstm", "An LSTM, or a plain cell with this activation.")
    layers: int = declare_field(2, "Stacked recurrent layers.", IntegerRange(1, MAX_LAYERS))
    hidden: int = declare_field(
        64, "Units in each direction of each layer.", IntegerRange(1, MAX_UNITS)
    )
    bidirectional: bool = declare_field(True, "0 reads only from left to right.")
    size: int = declare_field(
        DEFAULT_SIZE,
        "Values in each word vector.",
        IntegerRange(1, MAX_UNITS),
        shown=f"that of -vectors, else {DEFAULT_SIZE}",
    )


@dataclass(frozen=True, kw_only=True)
class TaggerSettings(Architecture):
    """A field that is None is derived from the training set or the machine."""

    freeze: bool = declare_field(False, "1 keeps the -vectors as they are, 0 tunes them.")
    dropout: float | None = declare_field(
        None,
        "The fraction of each layer's inputs that training drops.",
        FRACTION,
        shown=f"{SMALL_SET_DROPOUT}, or {LARGE_SET_DROPOUT} from {LARGE_SET_TOKENS:,} tokens",
    )
    word_dropout: float = declare_field(
        0.2, "The fraction of tokens that training treats as unseen words.", FRACTION
    )
    valid_share: float = declare_field(
        0.1, "Without -valid, hold out this fraction of -train.", FRACTION
    )
    batch: int | None = declare_field(
        None,
        "Tokens for each update.",
        IntegerRange(1),
        shown=f"1/{STEPS_PER_EPOCH} of -train, from {MIN_BATCH} to {MAX_BATCH}",
    )
    iter: int | None = inherit_field(
        FitSettings, "iter", default=None, shown="25 for most sets, 10 for the largest"
    )
    alpha: float = inherit_field(FitSettings, "alpha", default=0.006)
    clip: float = inherit_field(FitSettings, "clip")
    decay: float = inherit_field(FitSettings, "decay")
    patience: int = inherit_field(
        FitSettings,
        "patience",
        default=8,
        help="Stop after N epochs without a better F1; 0 never does.",
    )
    seed: int = inherit_field(
        FitSettings, "seed", help="The same seed and -threads give the same tagger."
    )
    threads: int | None = declare_field(None, allowed=IntegerRange(1))

    def resolve_batch_size(self, token_count: int) -> int:
        return self.batch or min(max(token_count // STEPS_PER_EPOCH, MIN_BATCH), MAX_BATCH)

    def resolve_dropout(self, token_count: int) -> float:
        if self.dropout is not None:
            return self.dropout
        return SMALL_SET_DROPOUT if token_count < LARGE_SET_TOKENS else LARGE_SET_DROPOUT

    def resolve_fit_settings(self, token_count: int) -> FitSettings:
        steps = max(token_count // self.resolve_batch_size(token_count), 1)
        epochs = self.iter or max(min(STEPS_PER_RUN // steps, MAX_EPOCHS), MIN_EPOCHS)
        return FitSettings(epochs, self.alpha, self.clip, self.decay, self.patience, self.seed)
