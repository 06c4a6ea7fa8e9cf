"""The loop over epochs that trains the rows of one matrix, for any `Objective`."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import EncodedCorpus, Vocabulary
from w2v.corpus._words import release_freed_memory
from w2v.runtime.kernel import call_restoring_float_mode, get_kernel_name
from w2v.runtime.log import get_logger
from w2v.runtime.progress import track_progress
from w2v.runtime.resources import require_memory
from w2v.runtime.signals import defer_interrupts
from w2v.runtime.threads import ThreadPool, submit_all_or_none
from w2v.storage.checkpoints import CheckpointManager
from w2v.training.executors import ChunkExecutor, HogwildExecutor, SynchronousExecutor
from w2v.training.row_cache import HogwildCache, RowCache, SynchronousCache
from w2v.training.schedule import Plan, Schedule, select_hot_rows
from w2v.training.settings import RunSettings
from w2v.training.shuffle import MapFunction, ShuffleBuffer, shuffle_corpus
from w2v.training.stopping import check_divergence, is_stop_request
from w2v.training.weights import Weights
from w2v.training.worker import Worker

MIN_RATE_FRACTION = 1e-4
# Threads synchronize only between shuffle buffers, so a buffer grows with their number.
BUFFER_TOKENS_PER_WORKER = 1 << 18
POLL_SECONDS = 0.25

# Called with the number of each finished epoch. If it returns True, the run stops there.
type EpochHook = Callable[[int], object]

log = get_logger(__name__)


@dataclass(frozen=True)
class Metrics:
    loss: float = 0.0  # the sum over the predictions
    prediction_count: int = 0
    word_count: int = 0  # the words that the predictions were made on

    def __add__(self, other: Metrics) -> Metrics:
        return Metrics(
            self.loss + other.loss,
            self.prediction_count + other.prediction_count,
            self.word_count + other.word_count,
        )

    @property
    def mean_loss(self) -> float:
        return self.loss / max(self.prediction_count, 1)


@dataclass
class TrainerState:
    """With the weights, this is a run's whole state."""

    token_count: int = 0  # encoded ids, over all epochs
    has_predictions: bool = False
    epoch_metrics: Metrics = field(default_factory=Metrics)  # of the current epoch
    losses: list[float] = field(default_factory=list)  # the mean of each finished epoch


class Objective(Protocol):
    """A model on a corpus, with its starting weights."""

    weights: Weights
    untrained_loss: float  # of one prediction

    @property
    def plan(self) -> Plan: ...

    def estimate_access_rates(self) -> NDArray[np.float64]:
        """For each row of `weights.matrix`, how often one token of text trains it."""

    def count_max_rows(self, token_count: int) -> int:
        """An upper bound on the distinct rows that a chunk of `token_count` tokens accesses."""

    def create_worker(self, cache: RowCache, token_count: int) -> Worker:
        """A worker for chunks of up to `token_count` tokens."""


class DerivedRows(Protocol):
    """Manages `weights.derived`, for an objective that caches values there."""

    # For each row of `weights.with_derived`, how often one token of text writes it.
    write_rates: NDArray[np.float64]

    def compute_rows(self) -> None:
        """Fill the derived rows from the model's."""

    def flush_rows(self) -> None:
        """Apply to the model's rows what only the derived rows have learned."""


class Trainer:
    """Without `check_epoch_loss`, an epoch's loss may exceed `untrained_loss`."""

    # Whether the calling thread does all the work. The executor must not wait for other threads.
    _is_inline = False
    _rate_multiplier = 1.0  # applies to the workers' learning rate, but not to the logged one

    def __init__(
        self,
        objective: Objective,
        corpus: EncodedCorpus,
        settings: RunSettings,
        *,
        derived_rows: DerivedRows | None = None,
        check_epoch_loss: bool = True,
        schedule: Schedule | None = None,
    ) -> None:
        self._objective, self._corpus, self._settings = objective, corpus, settings
        self._derived_rows, self._has_derived_rows = derived_rows, False
        self._check_epoch_loss = check_epoch_loss
        self._schedule = schedule or objective.plan.schedule
        self._seed = settings.effective_seed
        # A rank's corpus is only a part of its job's epoch.
        self._epoch_length, self._local_total = corpus.length, corpus.length * settings.iter
        self.state, self.last_epoch = TrainerState(), Metrics()
        self._checkpoint: CheckpointManager | None = None
        self._is_interrupted = self._is_stopped = self._is_halted = False
        if self._schedule.log_message:
            log.info("%s", self._schedule.log_message)
        log.info("Plan: %s", objective.plan)
        self._executor = self._create_executor()
        release_freed_memory()  # that of planning

    @property
    def _total(self) -> int:
        return self._epoch_length * self._settings.iter

    def _create_executor(self) -> ChunkExecutor:
        objective, schedule, derived = self._objective, self._schedule, self._derived_rows
        matrix, tokens = objective.weights.with_derived, schedule.chunk_tokens
        rates = derived.write_rates if derived else objective.estimate_access_rates()
        hot_rows = None
        if schedule.synchronization != "synchronous":
            hot_rows = select_hot_rows(rates, schedule, self._local_total, matrix.strides[0])
        copy_count = (
            2 * len(hot_rows.rows)
            if hot_rows
            else min(objective.count_max_rows(tokens), len(matrix))
        )
        require_memory(
            (len(matrix) + schedule.worker_count * copy_count) * matrix.strides[0],
            f"the model, with the copies of {schedule.worker_count} threads,",
            t"lower `threads` or `size`",
        )
        if hot_rows:
            caches: list[RowCache] = [
                HogwildCache(matrix, hot_rows) for _ in range(schedule.worker_count)
            ]
        else:
            damping = schedule.compute_damping(rates * tokens)
            caches = [
                SynchronousCache(matrix, copy_count, damping) for _ in range(schedule.worker_count)
            ]
        if schedule.has_weighted_merges:
            saturation = (
                hot_rows.saturation if hot_rows else schedule.compute_saturation(rates * tokens)
            )
            initial_rate = objective.plan.rate * self._rate_multiplier
            for cache in caches:
                cache.weight_merges(saturation, schedule.worker_count, initial_rate)
        workers = [objective.create_worker(cache, tokens) for cache in caches]
        if hot_rows:
            return HogwildExecutor(workers, schedule.thread_count)
        return SynchronousExecutor(workers, schedule.thread_count, len(matrix))

    def resume(self, checkpoint: CheckpointManager, vocabulary: Vocabulary) -> None:
        """Continue the saved run if there is one, and save to `checkpoint` from now on."""
        plan = self._objective.plan.to_dict()
        if checkpoint.saved and not plan.keys() <= (checkpoint.saved["plan"] or {}).keys():
            log.info("The checkpoint does not record its whole plan, and finishes under the above")
        checkpoint.record(self._settings, (vocabulary.words, vocabulary.counts), plan)
        self._checkpoint = checkpoint
        self._restore(checkpoint)
        if self.state.token_count == self._total:
            log.info("The checkpoint holds the finished run, so nothing is trained again")
        elif self.state.token_count:
            log.info("Resuming at %.1f%%", 100 * self.state.token_count / self._total)

    def run(self, after_epoch: EpochHook | None = None) -> None:
        if self._derived_rows and not self._has_derived_rows:
            self._derived_rows.compute_rows()
        schedule, position = self._schedule, self.state.token_count
        with ExitStack() as stack:
            self._pool = stack.enter_context(ThreadPool(schedule.thread_count, "w2v-train"))
            map_function: MapFunction = map
            if schedule.thread_count > 1 and not self._is_inline:
                map_function = stack.enter_context(
                    ThreadPool(schedule.thread_count, "w2v-read")
                ).map
            self._shuffle_pool = stack.enter_context(ThreadPool(1, "w2v-shuffle"))
            self._read_buffers = deque[ShuffleBuffer]()
            self._unread_buffers = shuffle_corpus(
                self._corpus,
                self._settings.iter,
                self._seed,
                schedule.segment_tokens,
                schedule.segments_per_chunk,
                schedule.worker_count * BUFFER_TOKENS_PER_WORKER,
                position * self._local_total // self._total,
                map_function,
            )
            stack.callback(self._halt)
            if self._checkpoint:
                stack.enter_context(defer_interrupts(self._interrupt))
            self._bar = stack.enter_context(
                track_progress("training", "words", self._total, position)
            )
            self._train_epochs(after_epoch)
            if self._checkpoint:
                self._save(self._checkpoint)
                if self._is_interrupted:
                    self._checkpoint.confirm_saved()
        self._read_buffers.clear()
        del self._unread_buffers
        if self.state.token_count < self._total and not self._is_stopped:
            raise KeyboardInterrupt

    def _train_epochs(self, after_epoch: EpochHook | None) -> None:
        state = self.state
        start_count, start_time = state.token_count, time.monotonic()
        while state.token_count < self._total and not (self._is_interrupted or self._is_stopped):
            epoch = state.token_count // self._epoch_length + 1
            state.epoch_metrics += self._advance()
            state.has_predictions |= state.epoch_metrics.prediction_count > 0
            if is_epoch_end := state.token_count == epoch * self._epoch_length:
                self._flush()
            self._show_progress(state.token_count)
            self._check_loss(epoch, is_epoch_end)
            if is_epoch_end:
                speed = (state.token_count - start_count) / (time.monotonic() - start_time)
                self._end_epoch(epoch, speed)
                if after_epoch and is_stop_request(after_epoch(epoch)):
                    self._is_stopped = True
                    self._check_loss(epoch, is_epoch_end)
                start_count, start_time = state.token_count, time.monotonic()
            if self._checkpoint and self._is_save_due(self._checkpoint):
                self._save(self._checkpoint)

    def _train_buffer(self, position: int, stop: int, on_progress: Callable[[int], None]) -> int:
        """Train until a chunk reaches `stop`, the buffer ends or the executor is stopped.

        Returns the new position in this process's corpus, which `on_progress` gets meanwhile.
        """
        executor = self._executor
        self._read_ahead(1)
        buffer = self._read_buffers[0]
        offsets = buffer.chunk_offsets
        first_chunk, stop_chunk = np.searchsorted(offsets, [position, stop]).tolist()
        rates = self._compute_learning_rate(offsets[: stop_chunk + 1] / self._local_total)
        rates = (rates * self._rate_multiplier).astype(np.float32)
        executor.set_buffer(buffer, rates, first_chunk, self._seed, buffer.epoch)
        if self._is_halted:
            executor.stop()
        thread_count = 0 if self._is_inline else executor.thread_count
        futures = submit_all_or_none(self._pool, executor.run_thread, thread_count)
        if thread_count > 1:
            futures.append(self._shuffle_pool.submit(self._read_ahead, 2))
        elif thread_count:
            self._read_ahead(2)
        else:
            call_restoring_float_mode(executor.run_thread, 0)
        while wait(futures, POLL_SECONDS).not_done:
            on_progress(int(offsets[executor.finished_chunk_count]))
        for future in futures:
            future.result()
        if (position := int(offsets[executor.finished_chunk_count])) == offsets[-1]:
            self._read_buffers.popleft()
        return position

    def _read_ahead(self, buffer_count: int) -> None:
        missing_count = max(buffer_count - len(self._read_buffers), 0)
        self._read_buffers.extend(islice(self._unread_buffers, missing_count))

    def _compute_learning_rate(self, fraction: Any) -> Any:
        """Linear in the `fraction` of the run that is done, and never quite 0."""
        return self._objective.plan.rate * np.maximum(1 - fraction, MIN_RATE_FRACTION)

    def _sum_metrics(self, reset: bool = False) -> Metrics:
        """What the workers have done since the last reset."""
        total = Metrics()
        for worker in self._executor.workers:
            total += Metrics(worker.loss, worker.prediction_count, worker.word_count)
            if reset:
                worker.loss = worker.prediction_count = worker.word_count = 0
        return total

    def _halt(self) -> None:
        """Make `_train_buffer` return soon, now and in every later call."""
        self._is_halted = True
        self._executor.stop()

    def _check_loss(self, epoch: int, is_epoch_end: bool) -> None:
        objective, metrics = self._objective, self.state.epoch_metrics
        # No loss reflects a run's last steps, so the final weights are checked themselves.
        is_final = self._is_stopped or self.state.token_count == self._total
        check_divergence(
            math.nan if is_final and not objective.weights.are_finite() else metrics.mean_loss,
            objective.untrained_loss,
            epoch,
            t"an `alpha` below {objective.plan.rate:g}",
            metrics.prediction_count if is_epoch_end and self._check_epoch_loss else None,
        )

    def _show_progress(self, token_count: int) -> None:
        if not log.isEnabledFor(logging.DEBUG):
            return
        self._bar.update(
            token_count,
            epoch=f"{max(token_count - 1, 0) // self._epoch_length + 1}/{self._settings.iter}",
            alpha=f"{self._compute_learning_rate(token_count / self._total):.6f}",
            loss=f"{(self.state.epoch_metrics + self._sum_metrics()).mean_loss:.4f}",
        )

    def _end_epoch(self, epoch: int, speed: float) -> None:
        state, metrics = self.state, self.state.epoch_metrics
        log.info(
            "epoch=%d/%d loss=%.4f alpha=%.6f trained=%d words/s=%d",
            epoch,
            self._settings.iter,
            metrics.mean_loss,
            self._compute_learning_rate(state.token_count / self._total),
            metrics.word_count,
            speed,
        )
        state.losses.append(metrics.mean_loss)
        self.last_epoch, state.epoch_metrics = metrics, Metrics()

    # `RankTrainer` overrides the steps below, which the ranks of a job take together.

    def _advance(self) -> Metrics:
        """Increase `state.token_count`, at most to the end of the epoch."""

        def report_progress(token_count: int) -> None:
            self._show_progress(token_count)
            if self._checkpoint and self._checkpoint.is_overdue:
                self._executor.stop()

        state = self.state
        state.token_count = self._train_buffer(state.token_count, self._total, report_progress)
        return self._sum_metrics(reset=True)

    def _flush(self) -> None:
        if self._derived_rows:
            self._derived_rows.flush_rows()

    def _interrupt(self) -> None:
        self._is_interrupted = True
        self._halt()

    def _restore(self, checkpoint: CheckpointManager, with_derived_rows: bool = True) -> None:
        weights, schedule = self._objective.weights, self._schedule
        environment = {
            "threads": schedule.worker_count,
            "repeatable": schedule.repeatable,
            "processor kernel": get_kernel_name(),
        }
        arrays = {"weights": weights.matrix}
        self.state = checkpoint.restore(self.state, arrays, environment, self._epoch_length)
        if with_derived_rows and weights.derived.size:
            self._has_derived_rows = checkpoint.restore_cache("derived", weights.derived)

    def _is_save_due(self, checkpoint: CheckpointManager) -> bool:
        return checkpoint.is_due

    def _save(self, checkpoint: CheckpointManager) -> None:
        checkpoint.save(self.state)
