"""The settings of CBOW and skip-gram, named after their flags."""

from collections.abc import Container
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, Self

from w2v.errors import format_parameter, require
from w2v.settings import IntegerRange, Range, declare_field, inherit_field
from w2v.training.negatives import DEFAULT_EXPONENT
from w2v.training.settings import RunSettings
from w2v.vectors.subwords import Ngrams

MAX_WINDOW = MAX_BUCKET = 2**31 - 1
MAX_WEIGHTED_WINDOW = 1000
DEFAULT_MAXN = 6
CBOW_RATE, SKIP_GRAM_RATE, ADAGRAD_RATE = 0.05, 0.025, 0.25
SHORT_RUN_RATE = 0.08  # plan.py may raise CBOW's default up to this
# With more subsampling, a window spans more of the text and so captures its topic.
TOPIC_SAMPLE_FACTOR = 0.2


@dataclass(frozen=True, kw_only=True)
class TrainSettings(RunSettings):
    alpha: float | None = inherit_field(
        RunSettings,
        "alpha",
        shown=f"{CBOW_RATE} for CBOW (up to {SHORT_RUN_RATE} in a short run), "
        f"{SKIP_GRAM_RATE} for skip-gram, {ADAGRAD_RATE} with adagrad",
    )
    algorithm: Literal["fast", "classic"] = declare_field(
        "fast", "classic is the published step, with fresh negatives for each prediction."
    )
    cbow: bool = declare_field(True, "1 is CBOW, 0 is skip-gram.")
    window: int = declare_field(
        5, "The furthest context word on each side.", IntegerRange(1, MAX_WINDOW)
    )
    fixed_window: bool = declare_field(False, "1 always uses the whole window, as suits baskets.")
    sample: float = declare_field(
        1e-3, "Subsample the words that are more frequent than this; 0 keeps all.", Range()
    )
    negative: int = declare_field(
        5, "Negatives for each prediction; 0 turns negative sampling off.", IntegerRange(le=100_000)
    )
    ns_exponent: float = declare_field(
        DEFAULT_EXPONENT, "Negatives are drawn by their count to this power.", Range(-10, 10)
    )
    hs: bool = declare_field(False, "1 adds hierarchical softmax; with -negative 0 it runs alone.")
    softmax: bool = declare_field(False, "1 uses the full softmax in place of negative sampling.")
    optimizer: Literal["sgd", "adagrad"] = declare_field(
        "sgd", "adagrad gives each word a learning rate of its own."
    )
    init_range: float | None = declare_field(
        None,
        "Starting values lie within ±X.",
        Range(gt=0, le=10),
        shown="16 / size for text, at most 0.1; 0.5 / size with -algorithm classic",
    )
    position_weights: bool = declare_field(
        False, "1 lets CBOW learn a weight vector for each position in the window."
    )
    topic_weight: float = declare_field(
        0, "Also train a skip-gram with more subsampling, at X times the rate.", Range(0, 1)
    )
    minn: int = declare_field(
        3,
        f"The shortest character n-gram. Given alone, it sets -maxn {DEFAULT_MAXN}.",
        IntegerRange(0, 100),
    )
    maxn: int = declare_field(
        0, "The longest character n-gram; 0 means no subwords.", IntegerRange(0, 100)
    )
    bucket: int = declare_field(
        2_000_000, "N-grams are hashed to this many rows at most.", IntegerRange(1, MAX_BUCKET)
    )
    nfd: bool = declare_field(
        False, "1 splits Korean syllables into letters before taking n-grams."
    )
    # An epoch multiplies the vectors by exp(-decay * rate).
    decay: float = declare_field(
        0, "Weight decay, which keeps rare words from overfitting.", Range(0, 1000)
    )
    add_context: float = declare_field(
        0, "Add X times each word's context vector to its vector.", Range(0, 10)
    )
    whiten: float = declare_field(
        0, "Even out the vectors' variance over their directions.", Range(0, 1)
    )
    smooth: float = declare_field(
        0, "Derive subwords after training, and add them at this weight.", Range(0, 10)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            self.window <= MAX_WEIGHTED_WINDOW or not self.position_weights,
            t"`window` must be at most {MAX_WEIGHTED_WINDOW:,} with `position_weights=True`",
        )
        require(
            self.hs or self.has_context,
            t"`negative=0` and `hs=False` leave nothing to train; turn one of them on",
        )
        require(not (self.softmax and self.hs), t"`softmax=True` and `hs=True` exclude each other")
        require(
            self.cbow or not self.position_weights, t"`position_weights=True` needs `cbow=True`"
        )
        require(self.has_context or not self.add_context, t"`add_context` needs `negative` above 0")
        require(
            self.negative > 0 or not self.topic_weight, t"`topic_weight` needs `negative` above 0"
        )
        require(self.has_context or not self.decay, t"`decay` needs `negative` above 0")
        require(
            1 <= self.minn <= self.maxn or not self.maxn,
            t"`minn` must be from 1 to `maxn={self.maxn}`, not {self.minn}",
        )
        require(
            not (self.whiten and self.maxn and not self.smooth),
            t"`whiten` cannot be applied to trained subwords; give `whiten=0`, or `smooth` above 0",
        )
        require(
            self.maxn > 0 or not self.smooth,
            t"`smooth` needs n-grams; give `maxn=6`, or `smooth=0`",
        )
        require(self.maxn > 0 or not self.nfd, t"`nfd=True` needs subwords; add `maxn=6`")

    @property
    def has_context(self) -> bool:
        """Whether each word has a context (output) vector."""
        return self.negative > 0 or self.softmax

    @property
    def ngrams(self) -> Ngrams | None:
        return Ngrams(self.minn, self.maxn, self.bucket, bool(self.nfd)) if self.maxn else None

    @property
    def trains_subwords(self) -> bool:
        return self.maxn > 0 and not self.smooth

    @property
    def adagrad(self) -> bool:
        return self.optimizer == "adagrad"

    @property
    def rate(self) -> float:
        return self.alpha or self.default_rate

    @property
    def default_rate(self) -> float:
        return ADAGRAD_RATE if self.adagrad else CBOW_RATE if self.cbow else SKIP_GRAM_RATE

    def create_topic_settings(self) -> Self:
        """The settings of the skip-gram that `topic_weight` adds, which shares the input rows."""
        return replace(
            self,
            alpha=self.rate * self.topic_weight,
            sample=self.sample * TOPIC_SAMPLE_FACTOR,
            cbow=False,
            hs=False,
            softmax=False,
            position_weights=False,
            topic_weight=0,
            decay=0,
        )

    def get_model_settings(self) -> dict[str, Any]:
        """The settings that define the model, which a warm start inherits."""
        run_fields = {field.name for field in fields(RunSettings)} - {"size"}
        run_fields |= {"init_range", "optimizer"}
        return {name: value for name, value in asdict(self).items() if name not in run_fields}

    def format_parameters(self, names: Container[str] | None = None) -> str:
        """The fields that differ from the defaults: all, or those in `names`."""
        return " ".join(
            format_parameter(field.name, value)
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default
            and (names is None or field.name in names)
        )
