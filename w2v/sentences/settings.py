"""The settings of Siamese CBOW and FastSent."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from w2v.errors import format_parameter, require
from w2v.settings import IntegerRange, Range, declare_field, inherit_field
from w2v.training.settings import RunSettings

Model = Literal["siamese", "fastsent"]

SIAMESE_ONLY = ("batch", "scale", "adagrad", "near_negatives")
# Siamese CBOW's other rates: without Adagrad, and on vectors that are already trained.
PLAIN_DESCENT_RATE, REFINING_RATE = 1e-4, 0.02
MAX_LINE_LENGTH_WITH_FAR_NEGATIVES = 1000  # two lines must fit in a segment of 2,000 tokens


class Defaults(NamedTuple):
    alpha: float
    negative: int
    sample: float
    max_line_length: int


DEFAULTS = frozendict(
    siamese=Defaults(alpha=0.05, negative=10, sample=0, max_line_length=4000),
    fastsent=Defaults(alpha=0.1, negative=5, sample=1e-4, max_line_length=700),
)


def _format_defaults(name: str) -> str:
    return ", ".join(f"{getattr(row, name):g} for {model}" for model, row in DEFAULTS.items())


@dataclass(frozen=True, kw_only=True)
class SentenceSettings(RunSettings):
    """A field that is None takes the model's own default."""

    model: Model = declare_field("siamese", "Siamese CBOW or FastSent.")
    size: int = inherit_field(RunSettings, "size", default=300)
    iter: int = inherit_field(RunSettings, "iter", default=10)
    alpha: float | None = inherit_field(
        RunSettings,
        "alpha",
        shown=f"{_format_defaults('alpha')}; for siamese {REFINING_RATE:g} with -init"
        f" and {PLAIN_DESCENT_RATE:g} with -adagrad 0",
    )
    negative: int | None = declare_field(
        None,
        "Negatives for each prediction: sentences for Siamese CBOW, words for FastSent.",
        IntegerRange(1, 1000),
        shown=_format_defaults("negative"),
    )
    sample: float | None = declare_field(
        None,
        "Subsample the words that are more frequent than this; 0 keeps all.",
        Range(),
        shown=_format_defaults("sample"),
    )
    # A chunk is split evenly, so a batch may be half this size. Under 4 it has no negatives.
    batch: int = declare_field(256, "Sentences for each update.", IntegerRange(8, 10_000))
    scale: float = declare_field(
        8.0, "Multiplies the cosines before the softmax.", Range(gt=0, le=1000)
    )
    adagrad: bool = declare_field(
        True, "1 gives each word a learning rate of its own, 0 is plain SGD."
    )
    near_negatives: bool = declare_field(
        True, "1 takes negatives from the same stretch of text, 0 from all over."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model == "siamese":
            min_batch = 2 * self.negatives + 2
            message = t"`negative={self.negatives}` needs a `batch` of {min_batch} or more"
            require(self.batch >= min_batch, message)
        else:
            for name in SIAMESE_ONLY:
                is_default = getattr(self, name) == getattr(SentenceSettings, name)
                require(is_default, t"{format_parameter(name)} needs `model=siamese`", name)

    @property
    def rate(self) -> float:
        return self.alpha or (DEFAULTS[self.model].alpha if self.adagrad else PLAIN_DESCENT_RATE)

    @property
    def refining_rate(self) -> float:
        return self.alpha or min(self.rate, REFINING_RATE)

    @property
    def negatives(self) -> int:
        return self.negative or DEFAULTS[self.model].negative

    @property
    def threshold(self) -> float:
        """The frequency above which a word is subsampled."""
        return DEFAULTS[self.model].sample if self.sample is None else self.sample

    @property
    def max_line_length(self) -> int:
        """In words. On longer lines, the SemEval score gains under 0.02 over untrained vectors."""
        if not self.near_negatives:
            return MAX_LINE_LENGTH_WITH_FAR_NEGATIVES
        return DEFAULTS[self.model].max_line_length
