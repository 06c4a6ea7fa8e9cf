"""The settings of every model that is trained by SGD on word vectors."""

from dataclasses import dataclass

import numpy as np

from w2v.settings import IntegerRange, Range, Settings, declare_field

DEFAULT_SEED = 1


@dataclass(frozen=True, kw_only=True)
class RunSettings(Settings):
    """What CBOW, skip-gram, Siamese CBOW and FastSent have in common."""

    size: int = declare_field(100, "Values in each vector.", IntegerRange(1, 100_000))
    iter: int = declare_field(5, "Passes over the corpus.", IntegerRange(1, 10**6))
    alpha: float | None = declare_field(None, "The starting learning rate.", Range(gt=0))
    min_count: int = declare_field(
        5, "Leave out words seen fewer times than this.", IntegerRange(0)
    )
    max_vocab: int | None = declare_field(
        None, "Keep only the N most frequent words, besides </s>.", IntegerRange(1)
    )
    # None is every usable core.
    threads: int | None = declare_field(None, allowed=IntegerRange(1, 10**4))
    seed: int | None = declare_field(
        None,
        "Seeds all random draws, and turns -repeatable on.",
        IntegerRange(0, 2**64 - 1),
        shown=str(DEFAULT_SEED),
    )
    repeatable: bool | None = declare_field(
        None,
        "1 gives the same bytes for the same text, flags, -threads and kernel."
        " With 0, runs on several threads differ.",
        shown="1 with -seed, else 0",
    )

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            # NumPy's numbers overflow in sizes, and cannot be saved as JSON.
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        super().__post_init__()

    @property
    def effective_seed(self) -> int:
        return DEFAULT_SEED if self.seed is None else self.seed

    @property
    def is_repeatable(self) -> bool:
        return self.seed is not None if self.repeatable is None else bool(self.repeatable)
