"""The chunk length of the workers, and the rows of which they keep private copies.

Workers that train too long between merges make the same update, and the sum overshoots. So the
constants bound the tokens of one round, in which every worker trains on one chunk.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.errors import format_parameter
from w2v.training.settings import RunSettings
from w2v.training.weights import allocate_sparse

SEGMENT_TOKENS = 2000
MIN_CHUNK_TOKENS, MAX_CHUNK_TOKENS = 500, 16_000
MIN_ROUND_COUNT = 2000
# From 3 workers on, a long run weights its merges, and so needs only this many rounds. A shorter
# run has too little time to recover: at a quarter of LONG_RUN_TOKENS it loses 2 to 5 points.
MIN_WEIGHTED_ROUND_COUNT, LONG_RUN_TOKENS, SHORT_RUN_EXPONENT = 1500, 340e6, 1.5
# Such a round has at most perplexity ** 2 / this many tokens.
SQUARED_PERPLEXITY_PER_TOKEN = 100
# Above this effective rate, as with the tree, the weights would slow the copied rows too much.
MAX_WEIGHTED_RATE = 0.1
# Each worker needs this many tokens in the run, to recover from the overshoot at its start.
TOKENS_PER_WORKER = 2_500_000
# A run with tokens for fewer workers takes seconds on one, and is more accurate there.
MIN_PARALLEL_WORKER_COUNT = 3
MAX_ROUND_TOKENS = 32_000
# With few distinct words, each row is updated many times in even a short round.
ROUND_TOKENS_PER_WORD = 16
# Bounds a chunk to about 0.1 s, since threads stop only between chunks.
MAX_CHUNK_FLOPS = 4e9
# A word's updates to its n-grams reach other words only when the chunk ends. Long chunks lose
# several points of accuracy well before they diverge.
MAX_STALE_NGRAM_USES, MIN_NGRAM_CHUNK_TOKENS = 1, 200
MIN_SEGMENT_TOKENS = 50
# In a repeatable run, a thread with less work per round would mostly wait at barriers.
MIN_FLOPS_PER_BARRIER = 5e6

# The tokens of all workers by which a Hogwild worker's copy of a row may lag. A longer lag lets
# more rows be copied. With 2 workers it is a fraction of the run, and it falls with more workers.
MIN_STALENESS, MAX_STALENESS, MAX_STALE_FRACTION = 64_000, 512_000, 1 / 150
# With weighted merges, a worker merges its rarest copies after this many chunks.
WEIGHTED_MERGE_CHUNKS = 16
MAX_COPY_BYTES = 8 << 20  # for each worker
# A merge costs as much as this many accesses to a shared row, so rarer rows get no copy. With the
# many workers of a long run, such an access nearly always takes the row from another core. Rarer
# rows are then copied too, up to a fraction of all accesses, since their lag costs accuracy.
MIN_ACCESSES_PER_MERGE, MIN_CONTENDED_ACCESSES, MAX_COPIED_FRACTION = 6, 3, 0.65
# Frequent rows merge sooner: after this many accesses by all workers together.
ACCESSES_BETWEEN_MERGES = 128
# After few accesses, the workers' changes barely overlap and should be summed, so
# damping = min(1, accesses between merges * sqrt(worker_count) / SATURATING_ACCESSES).
# A rate above REFERENCE_RATE scales the access count in proportion.
SATURATING_ACCESSES, REFERENCE_RATE = 300, 0.05
# With 2 workers, summed updates cannot diverge, so access counts are multiplied by this. 4 workers
# diverged with a third of the default damping.
TWO_WORKER_ACCESS_WEIGHT = 0.15
# At REFERENCE_RATE, a row converges with a time constant of this many accesses. Weighted merges use
# it, so that the changes to a row that converges between them are averaged.
RELAXATION_ACCESSES = 300


@dataclass(frozen=True)
class Schedule:
    worker_count: int
    thread_count: int  # may be below `worker_count`, if workers share threads
    repeatable: bool
    segment_tokens: int
    segments_per_chunk: int
    log_message: str = ""  # set if `worker_count` is below the requested `threads`
    # The learning rate at which CBOW with negative sampling would move a row as fast. At the
    # default, merges remove nearly all overlap.
    effective_rate: float = 1
    has_weighted_merges: bool = False

    @property
    def chunk_tokens(self) -> int:
        return self.segment_tokens * self.segments_per_chunk

    def limit_chunk_tokens(self, tokens: int) -> Schedule:
        if tokens >= self.chunk_tokens:
            return self
        segment_tokens, segment_count = _split_chunk(tokens)
        return replace(self, segment_tokens=segment_tokens, segments_per_chunk=segment_count)

    def split_segments(self, min_count: int) -> Schedule:
        """The same chunks, in at least `min_count` segments."""
        if self.segments_per_chunk >= min_count:
            return self
        segment_tokens = self.chunk_tokens // min_count
        return replace(self, segment_tokens=segment_tokens, segments_per_chunk=min_count)

    @property
    def synchronization(self) -> str:
        return "none" if self.worker_count == 1 else "synchronous" if self.repeatable else "Hogwild"

    @property
    def weighted_workers(self) -> float:
        return self.worker_count * (TWO_WORKER_ACCESS_WEIGHT if self.worker_count == 2 else 1)

    def compute_damping(self, accesses: NDArray[np.float64]) -> NDArray[np.float32]:
        """The damping of rows that each worker accesses `accesses` times between two merges."""
        return compute_merge_damping(
            accesses * self.weighted_workers, self.worker_count, self.effective_rate
        )

    def compute_saturation(self, accesses: NDArray[np.float64]) -> NDArray[np.float32]:
        """How far a row converges in that many `accesses` at the first rate, in time constants."""
        scale = self.effective_rate / (REFERENCE_RATE * RELAXATION_ACCESSES)
        return (accesses * scale).astype(np.float32)

    def to_dict(self) -> dict[str, Any]:
        """Omits `thread_count`, so that a repeatable run saves the same bytes on any machine."""
        names = ("synchronization", "chunk_tokens", "segment_tokens")
        return {"workers": self.worker_count} | {name: getattr(self, name) for name in names}

    def restore(self, record: Mapping[str, Any]) -> Schedule:
        """Adopt the chunk sizes in `record`, if it has the same workers and synchronization."""
        if any(record.get(key) != self.to_dict()[key] for key in ("workers", "synchronization")):
            return self
        segment_tokens = record["segment_tokens"]
        segment_count = record["chunk_tokens"] // segment_tokens
        return replace(self, segment_tokens=segment_tokens, segments_per_chunk=segment_count)

    def __str__(self) -> str:
        count = self.worker_count
        workers = f"{count} {self.synchronization} workers" if count > 1 else "1 worker"
        return f"{workers} on chunks of {self.chunk_tokens:,} tokens"


@dataclass(frozen=True)
class Plan:
    """How a run trains. A model adds its own fields, and its `str` is a line of the log."""

    model: str
    rate: float  # at the start; it falls to zero
    schedule: Schedule

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON values, which a model or a checkpoint stores."""
        values = {name: value for name, value in vars(self).items() if name != "schedule"}
        return values | self.schedule.to_dict()

    def restore(self, record: Mapping[str, Any]) -> Self:
        """This plan with the values that `record` has."""
        values = {name: record[name] for name in vars(self) if name in record}
        return replace(self, schedule=self.schedule.restore(record), **values)

    def __str__(self) -> str:
        return f"{self.model}; rate {self.rate:.3g}; {self.schedule}"


def _split_chunk(chunk: float) -> tuple[int, int]:
    """The length of a chunk's segments, and their number."""
    tokens = max(int(chunk), MIN_SEGMENT_TOKENS)
    segment_count = -(-tokens // SEGMENT_TOKENS)
    return tokens // segment_count, segment_count


def _compute_weighted_round(token_count: int, perplexity: float, rate: float) -> float:
    tokens = token_count / MIN_WEIGHTED_ROUND_COUNT
    tokens *= math.pow(min(token_count / LONG_RUN_TOKENS, 1), SHORT_RUN_EXPONENT)
    return min(tokens, perplexity**2 / SQUARED_PERPLEXITY_PER_TOKEN) * min(REFERENCE_RATE / rate, 1)


def plan_schedule(
    settings: RunSettings,
    core_count: int,
    token_count: int,
    perplexity: float,
    flops_per_token: float,
    ngram_collision_rate: float = 0,
    effective_rate: float = 1,
) -> Schedule:
    """`token_count` covers all epochs, and `perplexity` is that of the unigrams.

    `ngram_collision_rate` is the fraction of the text that trains a typical n-gram of a word
    through other words.
    """
    repeatable = settings.is_repeatable
    round_tokens = min(
        MAX_ROUND_TOKENS, token_count / MIN_ROUND_COUNT, perplexity * ROUND_TOKENS_PER_WORD
    )
    weighted_round_tokens = 0.0
    if effective_rate <= MAX_WEIGHTED_RATE and not ngram_collision_rate:
        weighted_round_tokens = _compute_weighted_round(token_count, perplexity, effective_rate)
    max_worker_count = min(
        max(round_tokens, weighted_round_tokens) // MIN_CHUNK_TOKENS,
        token_count // TOKENS_PER_WORKER,
    )
    if token_count < MIN_PARALLEL_WORKER_COUNT * TOKENS_PER_WORKER:
        max_worker_count = 1
    worker_count, log_message = count_workers(settings, core_count, int(max_worker_count))
    chunk: float = MAX_CHUNK_TOKENS
    if worker_count > 1:
        # Each further worker adds to the overshoot, so the whole round shrinks a little too.
        chunk = max(round_tokens / worker_count * (2 / worker_count) ** 0.25, MIN_CHUNK_TOKENS)
    if has_weighted_merges := worker_count > 2 and weighted_round_tokens > chunk * worker_count:
        chunk = weighted_round_tokens / worker_count
    chunk = min(chunk, MAX_CHUNK_TOKENS, MAX_CHUNK_FLOPS / flops_per_token)
    if ngram_collision_rate:
        chunk = min(chunk, max(MAX_STALE_NGRAM_USES / ngram_collision_rate, MIN_NGRAM_CHUNK_TOKENS))
    segment_tokens, segment_count = _split_chunk(chunk)
    thread_count = min(worker_count, core_count)
    if repeatable:
        round_flops = worker_count * segment_tokens * segment_count * flops_per_token
        thread_count = min(thread_count, max(1, int(round_flops / MIN_FLOPS_PER_BARRIER)))
    chunking, merging = (segment_tokens, segment_count), (effective_rate, has_weighted_merges)
    return Schedule(worker_count, thread_count, repeatable, *chunking, log_message, *merging)


def count_workers(settings: RunSettings, core_count: int, max_worker_count: int) -> tuple[int, str]:
    """The number of workers, and a log message if that is below `settings.threads`."""
    requested = settings.threads or core_count
    # A repeatable result must not depend on the machine, so its workers may exceed the cores.
    available = requested if settings.is_repeatable else min(requested, core_count)
    worker_count = max(1, min(available, max_worker_count))
    if worker_count == requested:
        return worker_count, ""
    reason = f"only {core_count} {'core is' if core_count == 1 else 'cores are'} available"
    if worker_count < available:
        reason = "more would harm the vectors of this corpus"
    using = "1 thread" if worker_count == 1 else f"{worker_count} threads"
    return worker_count, f"Using {using}, since {reason} ({format_parameter('threads', requested)})"


def compute_merge_damping(
    accesses: NDArray[np.float64], worker_count: int, rate: float
) -> NDArray[np.float32]:
    """The fraction of overlap to remove, given all workers' `accesses` between two merges."""
    scaled = accesses * max(rate / REFERENCE_RATE, 1) * math.sqrt(worker_count)
    return np.minimum(scaled / SATURATING_ACCESSES, 1).astype(np.float32)


@dataclass(frozen=True)
class HotRows:
    """The rows that each Hogwild worker copies, by descending access rate."""

    rows: NDArray[np.int32]
    slots: NDArray[np.int32]  # each row's index in `rows` plus 1, or 0
    tier_stops: NDArray[np.int64]  # the first tier_stops[k] rows merge every 2 ** k chunks
    damping: NDArray[np.float32]  # by row of the matrix
    saturation: NDArray[np.float32]  # likewise

    @classmethod
    def create_empty(cls, row_count: int) -> HotRows:
        slots = allocate_sparse(row_count, np.int32)
        empty = np.empty(0, np.float32)
        return cls(np.empty(0, np.int32), slots, np.zeros(1, np.int64), empty, empty)


def select_hot_rows(
    accesses: NDArray[np.float64], schedule: Schedule, run_tokens: int, row_bytes: int
) -> HotRows:
    """`accesses` has each row's expected number of accesses per token."""
    if schedule.worker_count == 1:
        return HotRows.create_empty(len(accesses))
    staleness = min(run_tokens * MAX_STALE_FRACTION, MAX_STALENESS) * 2 / schedule.worker_count
    rounds = int(max(staleness, MIN_STALENESS) / (schedule.worker_count * schedule.chunk_tokens))
    min_accesses = MIN_ACCESSES_PER_MERGE
    if schedule.has_weighted_merges:
        rounds, min_accesses = WEIGHTED_MERGE_CHUNKS, MIN_CONTENDED_ACCESSES
    intervals = schedule.chunk_tokens * 2 ** np.arange(max(rounds, 1).bit_length())
    selected = np.flatnonzero(accesses * intervals[-1] >= min_accesses)
    # Each copy also stores its base: the row at the last merge.
    order = np.argsort(-accesses[selected], kind="stable")[: MAX_COPY_BYTES // (2 * row_bytes)]
    rows = selected[order].astype(np.int32)
    if schedule.has_weighted_merges:
        cumulative = np.cumsum(accesses[rows])
        rows = rows[: np.searchsorted(cumulative, MAX_COPIED_FRACTION * accesses.sum()) + 1]
    slots = allocate_sparse(len(accesses), np.int32)
    slots[rows] = np.arange(1, len(rows) + 1)
    threshold = max(ACCESSES_BETWEEN_MERGES / schedule.weighted_workers, MIN_ACCESSES_PER_MERGE)
    tier_stops = np.count_nonzero(np.outer(intervals, accesses[rows]) >= threshold, axis=1)
    tier_stops[-1] = len(rows)
    tiers = np.searchsorted(tier_stops, np.arange(len(rows)), side="right")
    per_merge = accesses[rows] * intervals[tiers]
    damping, saturation = allocate_sparse(2 * len(accesses), np.float32).reshape(2, -1)
    damping[rows] = schedule.compute_damping(per_merge)
    saturation[rows] = schedule.compute_saturation(per_merge)
    return HotRows(rows, slots, tier_stops.astype(np.int64), damping, saturation)
