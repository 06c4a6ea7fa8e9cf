"""Trains a caller's own arrays, one epoch at a time, with one copy of the weights in memory.

The kernels need padded rows, and callers need C-contiguous arrays. A long epoch moves each table
into `Weights`, and leaves the caller a view until `detach`. A short epoch copies only the rows of
each chunk. The model has `</s>` as entry 0, which no token maps to, so key i is entry i + 1.
"""

import math
import sys
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import (
    MARK_COUNT,
    SENTENCE_END,
    EncodedCorpus,
    TokenCorpus,
    Vocabulary,
    encode_sentences,
)
from w2v.errors import require
from w2v.runtime.resources import count_allowed_cores
from w2v.training.corpus import TrainingCorpus, warn_about_subsampling
from w2v.training.executors import ChunkExecutor, GatherExecutor
from w2v.training.row_cache import SynchronousCache
from w2v.training.sampling import fill_uniform
from w2v.training.stopping import check_divergence
from w2v.training.trainer import Metrics, Trainer, TrainerState
from w2v.vectors.geometry import Matrix
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.model import Word2Vec
from w2v.word2vec.objective import WordObjective
from w2v.word2vec.plan import (
    MIN_BATCH_SEGMENTS,
    TrainingPlan,
    compute_init_range,
    make_plan,
    measure_corpus,
)
from w2v.word2vec.settings import TrainSettings
from w2v.word2vec.subwords import SubwordIds

# An epoch is short below this many tokens, or this many for each word of the vocabulary.
SHORT_EPOCH_TOKENS, SHORT_EPOCH_TOKENS_PER_WORD = 1 << 15, 8
GATHERED_ROUND_TOKENS = 2000
MAX_INLINE_TOKENS = 3000  # for fewer, starting threads takes longer than a second one saves
# Concurrent updates overshoot at the start of training. So a short epoch gets two workers only if
# it is a batch: below this fraction of the text that the vocabulary was counted on.
MAX_BATCH_FRACTION = 1 / 8
MIN_ID_CAPACITY = 1 << 16
# A look at these first spares a trained model a pass over all its rows.
BUSIEST_ROWS = 16

type Counts = NDArray[np.int64]
type ObjectiveFactory = Callable[[Word2Vec, TrainingCorpus], WordObjective]


class Table(NamedTuple):
    """The array `owner[name]`. `locks` multiplies each row's updates; None is 1 for all."""

    owner: dict[str, Any]
    name: str
    locks: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class ExternalModel:
    """A caller's model at the start of an epoch. `tables` has the names of `Word2Vec`'s."""

    key_to_index: Mapping[Any, int]
    # By entry. Subsampling and negatives follow these, whatever the corpus holds.
    counts: Counts
    tables: Mapping[str, Table]
    tree: HuffmanTree | None = None
    subword_ids: SubwordIds | None = None
    logit_offset: float | None = None  # None is the plan's


def _create_vocabulary(counts: Counts) -> Vocabulary:
    """Without spellings, which only subwords would read."""
    return Vocabulary([SENTENCE_END] + [""] * (len(counts) - 1), counts)


def initialize_rows(
    rows: Matrix, counts: Counts, sample: float, has_subwords: bool, seed: int, first_row: int
) -> None:
    """Give new input rows the random values that suit a vocabulary with `counts`."""
    vocabulary = _create_vocabulary(counts)
    with closing(encode_sentences([], is_repeatable=False)) as empty:
        id_map = np.zeros(MARK_COUNT, np.int32)
        text = TrainingCorpus(empty.encoded, vocabulary, id_map, counts, counts)
        bound = compute_init_range(
            rows.shape[1], measure_corpus(text, vocabulary, sample), has_subwords
        )
    fill_uniform(rows, bound, seed, first_row)


class IncrementalTrainer(Trainer):
    """Setting one up takes a pass over the vocabulary, so callers keep it while `can_train`."""

    _objective: WordObjective

    def __init__(
        self,
        model: ExternalModel,
        corpus: TokenCorpus,
        settings: TrainSettings,
        create_objective: ObjectiveFactory = WordObjective,
    ) -> None:
        self._counts, self._tree, self._subword_ids = model.counts, model.tree, model.subword_ids
        self._moved: dict[str, tuple[Table, Matrix]] = {}  # with the caller's emptied array
        # The workers keep a reference to this array, so each corpus overwrites it.
        self._id_map = np.zeros(max(2 * len(corpus.encoded.counts), MIN_ID_CAPACITY), np.int32)
        vocabulary, counts = _create_vocabulary(model.counts), model.counts
        self._text = TrainingCorpus(corpus.encoded, vocabulary, self._id_map, counts, counts)
        self._statistics = measure_corpus(
            self._text, vocabulary, settings.sample, model.tree, model.subword_ids
        )
        plan, self.is_gathering, self._signature = self._make_plan(model, corpus, settings)
        locks = None if self.is_gathering else _get_input_locks(model)
        own = Word2Vec(
            vocabulary,
            settings,
            frozen=None if locks is None else np.append(False, locks == 0),
            tree=model.tree,
            subword_ids=model.subword_ids,
        )
        own.plan = plan
        objective = create_objective(own, self._text)
        self._untrained_loss = objective.untrained_loss
        super().__init__(objective, corpus.encoded, settings, derived_rows=objective.deferred_words)

    @property
    def corpus(self) -> EncodedCorpus:
        """That of the latest epoch."""
        return self._corpus

    def can_train(self, model: ExternalModel, corpus: TokenCorpus, settings: TrainSettings) -> bool:
        """Whether a new trainer for these arguments would give the same result."""
        return (
            len(corpus.encoded.counts) <= len(self._id_map)
            and model.tree is self._tree
            and model.subword_ids is self._subword_ids
            and np.array_equal(model.counts, self._counts)
            and self._make_plan(model, corpus, settings)[2] == self._signature
        )

    def _make_plan(
        self, model: ExternalModel, corpus: TokenCorpus, settings: TrainSettings
    ) -> tuple[TrainingPlan, bool, object]:
        """The plan, whether each chunk gathers its rows, and what else the workers depend on."""
        length, locks = corpus.encoded.length, _get_input_locks(model)
        statistics = replace(
            self._statistics, epoch_tokens=length, line_length=length / corpus.sentence_count
        )
        # The workers themselves can only skip the updates of whole words.
        is_scaled = any(table.locks is not None for table in model.tables.values()) and (
            locks is None or model.subword_ids is not None or not np.isin(locks, (0, 1)).all()
        )
        plan = make_plan(settings, statistics, 1 if is_scaled else count_allowed_cores())
        if model.logit_offset is not None:
            plan = replace(plan, logit_offset=model.logit_offset, exponent_scale=1)
        short_length = max(SHORT_EPOCH_TOKENS, SHORT_EPOCH_TOKENS_PER_WORD * len(model.counts))
        if is_gathering := is_scaled or (length < short_length and plan.schedule.worker_count == 1):
            is_batch = length < MAX_BATCH_FRACTION * self._statistics.tokens
            count = 2 if is_batch and settings.threads != 1 else 1
            schedule = replace(
                plan.schedule.limit_chunk_tokens(GATHERED_ROUND_TOKENS // count).split_segments(
                    MIN_BATCH_SEGMENTS if plan.batch_negatives else 1
                ),
                worker_count=count,
                thread_count=min(count, count_allowed_cores()),
                repeatable=True,
                log_message="",
            )
            plan = replace(plan, schedule=schedule, longest_sync_period=1)
        signature = (
            vars(settings) | dict.fromkeys(["alpha", "iter", "seed"]),
            plan.to_dict() | {"rate": plan.starts_in_blocks},
            is_gathering or (locks is not None and locks.tobytes()),
        )
        return plan, is_gathering, signature

    @override
    def _create_executor(self) -> ChunkExecutor:
        if not self.is_gathering:
            return super()._create_executor()
        objective, schedule, tokens = self._objective, self._schedule, self._schedule.chunk_tokens
        matrix = objective.weights.matrix  # which stays unwritten, and so takes no memory
        capacity = min(objective.count_max_rows(tokens), len(matrix))
        damping = schedule.compute_damping(objective.estimate_access_rates() * tokens)
        workers = [
            objective.create_worker(SynchronousCache(matrix, capacity, damping), tokens)
            for _ in range(schedule.worker_count)
        ]
        return GatherExecutor(workers, schedule.thread_count)

    def warn_about_subsampling(self) -> None:
        warn_about_subsampling(self._text.sampling_counts, self._objective.model.settings.sample)

    def train_epoch(
        self,
        model: ExternalModel,
        corpus: TokenCorpus,
        settings: TrainSettings,
        epoch: int,
        rates: tuple[float, float],
    ) -> Metrics:
        """Train epoch `epoch`, from 0, of a run whose rate falls linearly between the `rates`."""
        indices = np.fromiter(map(model.key_to_index.get, corpus.tokens, repeat(-2)), np.int32)
        self._id_map[MARK_COUNT : MARK_COUNT + len(indices)] = indices + 1
        self._corpus, self._settings, self._seed = corpus.encoded, settings, settings.effective_seed
        self._epoch_length, self._rates = corpus.encoded.length, rates
        self._local_total = self._total
        self._is_inline = self.is_gathering and self._epoch_length <= MAX_INLINE_TOKENS
        self.state = TrainerState(token_count=epoch * self._epoch_length)
        self._is_stopped = self._is_halted = False
        self._attach(model.tables)
        if not epoch:
            # Trained weights may give new text any loss. Only NaN is then divergence.
            outputs = (model.tables[name] for name in model.tables.keys() & {"context", "tree"})
            is_trained = any(
                owner[name][:BUSIEST_ROWS].any() or owner[name].any() for owner, name, _ in outputs
            )
            self._untrained_loss = (
                math.sqrt(sys.float_info.max) if is_trained else self._objective.untrained_loss
            )
        try:
            self.run(lambda _: True)
        except KeyboardInterrupt:
            self._flush()  # so that Ctrl-C in a notebook keeps the work so far
            raise
        return self.last_epoch

    def _attach(self, tables: Mapping[str, Table]) -> None:
        weights, gathered = self._objective.weights, []
        for table_name, table in tables.items():
            owner, name, locks = table
            rows = weights.rows[table_name]
            rows = slice(rows.start + (table_name in ("input", "context")), rows.stop)
            if table_name in self._moved and weights.is_view(owner[name]):
                continue
            owner[name] = np.require(owner[name], np.float32, ["C", "ALIGNED", "WRITEABLE"])
            expected, actual = (rows.stop - rows.start, weights.size), owner[name].shape
            require(actual == expected, f"{name} must have the shape {expected}, not {actual}")
            if self.is_gathering:
                gathered.append((rows.start, owner[name], locks))
            elif expected[0]:
                self._moved[table_name] = table, weights.move_in(owner, name, rows)
        if isinstance(self._executor, GatherExecutor):
            self._executor.set_tables(gathered)

    def detach(self) -> None:
        """Give the caller's arrays their rows back, and drop all references to them."""
        weights = self._objective.weights
        if isinstance(self._executor, GatherExecutor):
            self._executor.set_tables([])
        while self._moved:
            _, ((owner, name, _), array) = self._moved.popitem()
            if weights.is_view(owner.get(name)):  # or another thread has replaced it
                weights.move_out(owner, name, array)

    @override
    def _compute_learning_rate(self, fraction: Any) -> Any:
        start, end = self._rates
        return start + (end - start) * fraction

    @override
    def _check_loss(self, epoch: int, is_epoch_end: bool) -> None:
        is_final = self.state.token_count == self._total and not self.is_gathering
        is_finite = not is_final or self._objective.weights.are_finite()
        loss = self.state.epoch_metrics.mean_loss if is_finite else math.nan
        check_divergence(loss, self._untrained_loss, epoch, t"an `alpha` below {self._rates[0]:g}")


def _get_input_locks(model: ExternalModel) -> NDArray[np.float32] | None:
    return model.tables["input"].locks if "input" in model.tables else None
