"""Schedules and runs the exchanges of changed rows between ranks.

The error from stale updates grows with a row's accesses between exchanges, and the cost with the
number of exchanges. So a row with N accesses in the run is exchanged sync_factor * sqrt(N) times.

Each rank owns an equal range of an exchange's rows. It merges their changes and sends the result to
all ranks. The weights are accessed only in `start` and `finish`, while the workers are idle. In
between, a background thread communicates and the workers train, so timing cannot change the result.
"""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.runtime.log import get_logger
from w2v.runtime.resources import require_memory
from w2v.runtime.threads import ThreadPool
from w2v.training.mpi.communicator import Communicator
from w2v.training.mpi.rows import RankCache
from w2v.training.schedule import REFERENCE_RATE, compute_merge_damping
from w2v.training.weights import MEMORY_HINT, allocate_rows
from w2v.training.worker import Worker

# A run has at most one training rank per this many tokens, over all epochs.
TOKENS_PER_TRAINER = 5_000_000
# Below this unigram perplexity, the ranks' updates conflict too often, so only one trains.
MIN_PERPLEXITY = 1000
SYNC_FACTOR_PER_PEER, MAX_SYNC_FACTOR = 0.65, 1.7
# A row with this many accesses per token is exchanged in every round.
FIRST_TIER_ACCESS_RATE = 1 / 200
MIN_ROUND_COUNT = 200
# The weights change fastest at first, so in this fraction of the run each round is split.
WARM_UP_FRACTION, WARM_UP_SPLIT = 1 / 32, 4
# Every rank decays its own copy of a row. With more decay between two exchanges, the summed changes
# would reverse the row's sign.
MAX_DECAY_PER_EXCHANGE = 0.5
# Between exchanges, a rank's rows lack the other ranks' steps, and so lag those of one process. So
# each rank multiplies its rate, and the merged change is divided by the same number. Both the rate
# and the schedule's effective rate stay at or below MAX_MULTIPLIED_RATE.
MAX_RATE_MULTIPLIER, MAX_MULTIPLIED_RATE = 1.5, 0.075
# `sync_all` sends batches of about this size.
BATCH_BYTES = 1 << 22
MIN_BYTES_PER_THREAD = 1 << 20

type Changes = NDArray[np.uint16]  # rows of bfloat16
type Scalars = NDArray[np.float64]  # a few numbers of each rank, such as its loss

log = get_logger(__name__)


@dataclass(frozen=True)
class SyncSchedule:
    ends: NDArray[np.int64]  # of the rounds, in ids of the whole corpus over all epochs
    tiers: list[NDArray[np.int32]]  # the rows of tier k are sent once in 2 ** k rounds
    damping: NDArray[np.float32]  # by row: the fraction of overlap that a merge removes
    rate_multiplier: float

    def get_due_rows(self, round_index: int) -> NDArray[np.int32]:
        """The rows to send after round `round_index`: one part of each tier, to balance traffic."""
        parts = []
        for tier, rows in enumerate(self.tiers):
            length = -(-len(rows) // 2**tier)
            parts.append(rows[round_index % 2**tier * length :][:length])
        return np.concatenate(parts)


def count_trainers(token_count: int, unigram_perplexity: float, rank_count: int) -> int:
    """How many ranks get text. The others only own rows."""
    max_count = token_count // TOKENS_PER_TRAINER if unigram_perplexity >= MIN_PERPLEXITY else 1
    trainer_count = max(1, min(rank_count, max_count))
    if trainer_count < rank_count:
        reason = "more would harm the vectors of this corpus"
        log.info("Using %d of %d ranks: %s", trainer_count, rank_count, reason)
    return trainer_count


def plan_rounds(
    access_rates: NDArray[np.float64],
    length: int,
    epochs: int,
    trainer_count: int,
    rate: float,
    decay: float = 0,
    adagrad: bool = False,
    effective_rate: float = 0,
) -> SyncSchedule:
    """`access_rates` are per row and token, and `length` is the number of ids in an epoch."""
    total = length * epochs
    sync_factor = min(SYNC_FACTOR_PER_PEER * (trainer_count - 1), MAX_SYNC_FACTOR)
    round_count = max(int(sync_factor * math.sqrt(total * FIRST_TIER_ACCESS_RATE)), MIN_ROUND_COUNT)
    # The last tier is for rows that can wait for the end of the run.
    last_tier = round_count.bit_length() + 1
    counts = np.maximum(sync_factor * np.sqrt(access_rates * total), round_count / 2**last_tier)
    if trainer_count > 1:
        counts = np.maximum(counts, decay * rate * epochs / MAX_DECAY_PER_EXCHANGE)
    tiers = np.log2(round_count / counts).round().clip(0)
    stale_accesses = access_rates * total / round_count * 2**tiers
    # Adagrad's rate is on another scale, and its accumulators must be summed undivided.
    damping = compute_merge_damping(
        stale_accesses, trainer_count, REFERENCE_RATE if adagrad else rate
    )
    multiplier = 1.0
    if trainer_count > 1 and not adagrad:
        multiplier = MAX_MULTIPLIED_RATE / max(rate, effective_rate)
        multiplier = min(max(multiplier, 1), MAX_RATE_MULTIPLIER)
        # If all ranks make the same change, full damping then applies it once.
        damping *= (trainer_count - multiplier) / (trainer_count - 1)
    return SyncSchedule(
        np.union1d(_compute_round_ends(total, round_count), length * np.arange(1, epochs + 1)),
        [np.flatnonzero(tiers == tier).astype(np.int32) for tier in range(last_tier)],
        damping,
        multiplier,
    )


def _compute_round_ends(total: int, round_count: int) -> NDArray[np.int64]:
    steps = np.arange(1, round_count * WARM_UP_SPLIT)
    fractions = steps / (round_count * WARM_UP_SPLIT)
    is_end = (steps % WARM_UP_SPLIT == 0) | (fractions < WARM_UP_FRACTION)
    ends: NDArray[np.int64] = np.ceil(total * fractions[is_end]).astype(np.int64)
    return ends


@dataclass(frozen=True)
class MergeResult:
    rows: NDArray[np.int32]  # that any rank had changed, in the order of the merged rows
    indices: NDArray[np.intp]  # of each row in this rank's send buffer, or -1
    scalars: Scalars


class Exchange:
    """Must be created while all ranks hold the same weights."""

    def __init__(
        self,
        communicator: Communicator,
        matrix: NDArray[np.float32],
        worker: Worker,
        sync_schedule: SyncSchedule,
        threads: int,
    ) -> None:
        self._communicator, self._matrix, self._threads = communicator, matrix, threads
        max_due_count = len(sync_schedule.get_due_rows(0))
        self._capacity = max(max_due_count, BATCH_BYTES // matrix.strides[0], 1)
        require_memory(
            (2 * len(matrix) + 2 * self._capacity) * matrix.strides[0],
            "the model, with the copy that each rank keeps,",
            MEMORY_HINT,
        )
        self._cache = RankCache(
            matrix, worker, sync_schedule.damping, sync_schedule.rate_multiplier
        )
        self._send_buffer, self._receive_buffer, self._merged = (
            self._allocate_buffer(self._capacity) for _ in range(3)
        )
        self._background = ThreadPool(1, "w2v-mpi")
        self._pool = ThreadPool(threads, "w2v-rows")
        self._pending: Future[MergeResult] | None = None
        self.bytes_sent = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        if failure:
            self._communicator.abandon()
        self._background.shutdown()
        self._pool.shutdown()

    def start(self, rows: NDArray[np.int32], scalars: Scalars) -> None:
        """Start to exchange those of `rows` that have changed. All ranks give the same rows."""
        changed = np.empty(len(rows), np.uint8)
        self._run_in_parallel(self._cache.find_changed, rows, changed)
        sent = rows[changed.view(bool)]
        self._run_in_parallel(self._cache.pack_changes, sent, self._send_buffer[: len(sent)])
        self._pending = self._background.submit(self._communicate, rows, changed, scalars)

    def finish(self) -> Scalars | None:
        """Apply the pending exchange, if there is one. Returns the sum of the ranks' scalars."""
        if self._pending is None:
            return None
        result, self._pending = self._pending.result(), None
        apply = partial(self._cache.apply_merged, self._send_buffer)
        self._run_in_parallel(apply, result.rows, self._merged[: len(result.rows)], result.indices)
        return result.scalars

    def sync_all(self) -> None:
        """Exchange all changes, after which every rank holds the same weights."""
        assert self._pending is None
        rows = np.arange(len(self._matrix), dtype=np.int32)
        for start in range(0, len(rows), self._capacity):
            self.start(rows[start : start + self._capacity], np.empty(0))
            self.finish()

    def _allocate_buffer(self, rows: int) -> Changes:
        return allocate_rows(rows, self._matrix.shape[1] // 2).view(np.uint16)

    def _run_in_parallel(self, function: Callable[..., None], *arrays: NDArray[Any]) -> None:
        """Call `function` on matching parts of the arrays."""
        max_part_count = len(arrays[0]) * self._matrix.strides[0] // MIN_BYTES_PER_THREAD
        if (parts := min(self._threads, max_part_count)) > 1:
            list(self._pool.map(function, *(np.array_split(array, parts) for array in arrays)))
        else:
            function(*arrays)

    def _communicate(
        self, rows: NDArray[np.int32], changed_locally: NDArray[np.uint8], scalars: Scalars
    ) -> MergeResult:
        """`changed_locally` is a mask over `rows`."""
        communicator, rank = self._communicator, self._communicator.rank
        changed, scalars = self._allgather_changes(changed_locally, scalars)
        any_changed = changed.any(axis=0)
        bounds = np.arange(communicator.size + 1) * len(rows) // communicator.size
        owned = slice(bounds[rank], bounds[rank + 1])

        def split_by_owner(buffer: Changes, mask: NDArray[np.bool_]) -> list[Changes]:
            return np.split(buffer, np.flatnonzero(mask).searchsorted(bounds[1:]))[:-1]

        sent = split_by_owner(self._send_buffer, changed[rank])
        stops = np.cumsum(np.count_nonzero(changed[:, owned], axis=1))
        if stops[-1] > len(self._receive_buffer):
            self._receive_buffer = self._allocate_buffer(2 * int(stops[-1]))
        communicator.alltoallv(sent, received := np.split(self._receive_buffer, stops)[:-1])
        received[rank] = sent.pop(rank)
        merged = split_by_owner(self._merged, any_changed)
        indices = np.cumsum(any_changed[owned]) - 1
        is_written = np.zeros(len(merged[rank]), np.uint8)
        for mask, changes in zip(changed[:, owned], received, strict=True):
            arguments = changes, indices[mask], merged[rank], is_written
            self._cache.merge_changes(rows[owned][mask], *arguments)
        communicator.alltoallv([merged[rank]] * communicator.size, merged)

        self.bytes_sent += sum(part.nbytes + merged[rank].nbytes for part in sent)
        sent_indices = np.where(changed_locally, np.cumsum(changed_locally, dtype=np.intp) - 1, -1)
        return MergeResult(rows[any_changed], sent_indices[any_changed], scalars)

    def _allgather_changes(
        self, changed_locally: NDArray[np.uint8], scalars: Scalars
    ) -> tuple[NDArray[np.bool_], Scalars]:
        """Return each rank's mask of changed rows, and the sum of the ranks' `scalars`."""
        message = np.concatenate([scalars.view(np.uint8), np.packbits(changed_locally)])
        self.bytes_sent += message.nbytes * (self._communicator.size - 1)
        all_scalars, bits = np.hsplit(self._communicator.allgather_array(message), [scalars.nbytes])
        changed = np.unpackbits(bits, axis=1, count=len(changed_locally)).view(bool)
        return changed, all_scalars.copy().view(np.float64).sum(axis=0)
