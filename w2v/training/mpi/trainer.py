"""The loop over epochs on one rank of a job."""

from dataclasses import astuple, replace
from typing import Any, override

import numpy as np

from w2v.corpus import EncodedCorpus
from w2v.runtime.log import get_logger
from w2v.storage.checkpoints import CheckpointManager
from w2v.training.mpi.communicator import Communicator, OtherRankStopped
from w2v.training.mpi.exchange import WARM_UP_SPLIT, Exchange, plan_rounds
from w2v.training.settings import RunSettings
from w2v.training.stopping import is_stop_request
from w2v.training.trainer import EpochHook, Metrics, Objective, Trainer

# Any large odd number. Ranks with the same seed would draw the same negatives at the same time.
SEED_STEP = 0x9E3779B97F4A7C15

log = get_logger(__name__)


def limit_thread_count[Settings: RunSettings](
    communicator: Communicator, settings: Settings
) -> Settings:
    """Limit `threads` to this rank's cores, after checking that all other settings are equal."""
    communicator.require_equal(replace(settings, threads=None), "set of flags")
    threads = settings.threads or communicator.core_count
    # A repeatable result must not depend on the machine, so its workers share the cores.
    if not settings.is_repeatable:
        threads = min(threads, communicator.core_count)
    return replace(settings, threads=threads)


class RankTrainer(Trainer):
    """In each round every rank trains on the same fraction of its text, and so at the same rate.

    `state` is that of the whole job, and equal on all ranks. `decay` and `adagrad` affect how
    often the ranks exchange rows, and how they merge them. Chunks shrink to fit the rounds, but
    keep `min_chunk_tokens` tokens and `min_segment_count` segments.
    """

    def __init__(
        self,
        communicator: Communicator,
        decay: float,
        adagrad: bool,
        objective: Objective,
        corpus: EncodedCorpus,
        settings: RunSettings,
        min_chunk_tokens: int = 0,
        min_segment_count: int = 1,
        **options: Any,
    ) -> None:
        lengths, plan = communicator.allgather(corpus.length), objective.plan
        # Rank 0 plans for all, since other processors could round differently.
        sync_schedule = None
        if communicator.is_root:
            rates, trainer_count = objective.estimate_access_rates(), int(np.count_nonzero(lengths))
            optimizer = plan.rate, decay, adagrad, plan.schedule.effective_rate
            sync_schedule = plan_rounds(
                rates, sum(lengths), settings.iter, trainer_count, *optimizer
            )
        self._communicator, self._sync_schedule = communicator, communicator.bcast(sync_schedule)
        # Rounds end between chunks, so the chunks must fit into the shortest round.
        round_tokens = corpus.length * settings.iter // len(self._sync_schedule.ends)
        max_tokens = round_tokens // (plan.schedule.worker_count * WARM_UP_SPLIT)
        schedule = plan.schedule.limit_chunk_tokens(max(max_tokens, min_chunk_tokens))
        self._rate_multiplier = self._sync_schedule.rate_multiplier
        schedule = replace(
            schedule.split_segments(min_segment_count),
            thread_count=min(schedule.thread_count, communicator.core_count),
            effective_rate=schedule.effective_rate * self._rate_multiplier,
        )
        super().__init__(objective, corpus, settings, schedule=schedule, **options)
        self._seed = (settings.effective_seed + communicator.rank * SEED_STEP) % 2**64
        self._epoch_length = sum(lengths)
        self._is_signalled = self._is_save_agreed = False

    @override
    def run(self, after_epoch: EpochHook | None = None) -> None:
        """`after_epoch` is called on rank 0, which holds all ranks' changes and decides for all."""
        communicator, worker = self._communicator, self._executor.workers[0]
        matrix, threads = self._objective.weights.matrix, self._schedule.thread_count
        start_count = self.state.token_count
        self._position = start_count * self._local_total // self._total  # in this rank's text

        def call_after_sync(epoch: int) -> bool:
            self._exchange.sync_all()
            result = after_epoch(epoch) if after_epoch and communicator.is_root else None
            return communicator.bcast(is_stop_request(result))

        has_callback = communicator.bcast(after_epoch is not None)
        with Exchange(communicator, matrix, worker, self._sync_schedule, threads) as self._exchange:
            try:
                super().run(call_after_sync if has_callback else None)
            except KeyboardInterrupt:
                if self._is_interrupted and not self._is_signalled:
                    raise OtherRankStopped from None
                raise
        sent = sum(communicator.allgather(self._exchange.bytes_sent))
        if word_count := self.state.token_count - start_count:
            log.info("ranks=%d sent=%d bytes/word=%.1f", communicator.size, sent, sent / word_count)

    @override
    def _advance(self) -> Metrics:
        """Train one round, while the rows of the last one are in transit."""
        state, ends = self.state, self._sync_schedule.ends
        round_index = int(np.searchsorted(ends, state.token_count, side="right"))
        state.token_count = int(ends[round_index])
        while self._position < (stop := state.token_count * self._local_total // self._total):
            self._position = self._train_buffer(self._position, stop, lambda _: None)

        metrics = self._finish_exchange()
        is_save_due = self._communicator.is_root and self._checkpoint and self._checkpoint.is_due
        scalars = [*astuple(self._sum_metrics(reset=True)), self._is_signalled, bool(is_save_due)]
        rows = self._sync_schedule.get_due_rows(round_index)
        self._exchange.start(rows, np.array(scalars, np.float64))
        is_epoch_end = state.token_count % self._epoch_length == 0
        if is_epoch_end or self._is_interrupted or self._is_save_agreed:
            metrics += self._finish_exchange()
        return metrics

    def _finish_exchange(self) -> Metrics:
        """All ranks read the same scalars in the same round, and so stop or save together."""
        if (scalars := self._exchange.finish()) is None:
            return Metrics()
        loss, prediction_count, word_count, signal_count, save_count = scalars.tolist()
        self._is_interrupted |= signal_count > 0
        self._is_save_agreed |= save_count > 0
        return Metrics(loss, int(prediction_count), int(word_count))

    @override
    def _flush(self) -> None:
        super()._flush()
        if self.state.token_count == self._total:
            self._exchange.sync_all()

    @override
    def _interrupt(self) -> None:
        self._is_signalled = True

    @override
    def _restore(self, checkpoint: CheckpointManager, with_derived_rows: bool = False) -> None:
        """Derived rows are not saved, since each rank has its own."""
        if self._schedule.repeatable:
            log.info("A checkpoint part-way exchanges all rows, so the result's bytes will differ")
        if self._communicator.is_root:
            super()._restore(checkpoint, with_derived_rows)
        self.state = self._communicator.bcast(self.state)
        if self.state.token_count:
            self._communicator.bcast_array(self._objective.weights.matrix)

    @override
    def _is_save_due(self, checkpoint: CheckpointManager) -> bool:
        return self._is_save_agreed

    @override
    def _save(self, checkpoint: CheckpointManager) -> None:
        super()._flush()
        self._exchange.sync_all()
        if self._communicator.is_root:
            checkpoint.save(self.state)
        # If a rank exited now, the launcher would kill the one that is saving.
        self._communicator.barrier()
        self._is_save_agreed = False
