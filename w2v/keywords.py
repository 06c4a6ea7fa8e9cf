"""The keywords that the `train_*` functions take, for editors and type checkers.

Python cannot derive a TypedDict from a dataclass, so a test compares each with its settings class.
"""

from collections.abc import Callable
from typing import Literal, TypedDict

# Called with the model so far and the epoch's number, from 1. Returning True stops the run.
type AfterEpoch[Model] = Callable[[Model, int], object]


class VocabularyKeywords(TypedDict, total=False):
    min_count: int
    max_vocab: int | None


class RunKeywords(VocabularyKeywords, total=False):
    size: int
    iter: int
    alpha: float | None
    threads: int | None
    seed: int | None
    repeatable: bool | None


class TrainKeywords(RunKeywords, total=False):
    preset: str | None
    algorithm: Literal["fast", "classic"]
    cbow: bool
    window: int
    fixed_window: bool
    sample: float
    negative: int
    ns_exponent: float
    hs: bool
    softmax: bool
    optimizer: Literal["sgd", "adagrad"]
    init_range: float | None
    position_weights: bool
    topic_weight: float
    minn: int
    maxn: int
    bucket: int
    nfd: bool
    decay: float
    add_context: float
    whiten: float
    smooth: float


class SentenceKeywords(RunKeywords, total=False):
    model: Literal["siamese", "fastsent"]
    negative: int | None
    sample: float | None
    batch: int
    scale: float
    adagrad: bool
    near_negatives: bool


class NgramKeywords(VocabularyKeywords, total=False):
    order: int


class LsaKeywords(VocabularyKeywords, total=False):
    size: int
    power: float


class NetworkKeywords(TypedDict, total=False):
    cell: Literal["lstm", "tanh", "relu"]
    layers: int
    freeze: bool
    iter: int | None
    batch: int | None
    dropout: float | None
    clip: float
    decay: float
    patience: int
    seed: int


class NeuralKeywords(NetworkKeywords, VocabularyKeywords, total=False):
    model: Literal["nnlm", "rnn"]
    order: int
    size: int | None
    hidden: int | None
    tie: bool | None
    classes: int | None
    shortlist: int
    alpha: float | None
    bptt: int
    lone: float


class TaggerKeywords(NetworkKeywords, total=False):
    size: int
    hidden: int
    bidirectional: bool
    word_dropout: float
    valid_share: float
    alpha: float
    threads: int | None
