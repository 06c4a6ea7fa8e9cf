"""The networks' training loop: Adam, the rate schedule, validation and early stopping."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import MISSING, dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from w2v.errors import format_message
from w2v.nn import Floats
from w2v.nn._gradient import Gradient
from w2v.nn.parameters import Parameters, Tape, allocate_zeros, as_tensors
from w2v.nn.pool import open_network_pool
from w2v.nn.recurrent import Cell
from w2v.runtime.kernel import get_kernel_name
from w2v.runtime.log import get_logger
from w2v.runtime.progress import Progress, track_progress
from w2v.runtime.signals import defer_interrupts
from w2v.settings import IntegerRange, Range, Settings, declare_field
from w2v.storage.checkpoints import CheckpointManager
from w2v.training.stopping import check_divergence, is_stop_request
lazy from w2v.keywords import AfterEpoch

# One thread's part of a batch. It runs the network and returns each target's log probability.
Shard = Callable[[Tape], Floats]

BETA1, BETA2 = 0.9, 0.999
WARM_UP_FRACTION = 0.01  # of a run, during which the learning rate rises to `alpha`
RECENT_STEPS = 10  # the time constant of the moving average `recent_loss`
MIN_UNTRAINED_LOSS = 0.5  # in nats; noise alone can multiply a loss near 0

log = get_logger(__name__)


@dataclass(frozen=True)
class FitSettings(Settings):
    iter: int = declare_field(MISSING, "The maximum number of passes over -train.", IntegerRange(1))
    alpha: float = declare_field(
        MISSING, "Adam's highest learning rate, which then falls linearly to 0.", Range(gt=0)
    )
    clip: float = declare_field(1.0, "Clip the gradient to this norm; 0 never does.", Range(0))
    decay: float = declare_field(
        0.0, "Weight decay: each step shrinks the weights by this times the rate.", Range(0)
    )
    patience: int = declare_field(3, allowed=IntegerRange(0))  # in epochs; 0 never stops
    seed: int = declare_field(1, "Seeds all random draws.", IntegerRange(0))


class Validation(NamedTuple):
    score: float  # higher is better
    summary: str  # for the log, such as "perplexity 98.50"


class TrainedModel(Protocol):
    @property
    def losses(self) -> list[float]:
        """The mean loss of each epoch, which `fit` updates."""


class Task[Model: TrainedModel](Protocol):
    """A network and its data."""

    model: Model
    parameters: Parameters  # already initialized
    cell: Cell
    token_count: int  # the approximate number of targets in an epoch
    untrained_loss: float

    def generate_batches(self, rng: np.random.Generator, threads: int) -> Iterator[Sequence[Shard]]:
        """One epoch in an order drawn from `rng`. A batch has 1 to `threads` non-empty shards."""

    def validate(self, pool: Executor, threads: int) -> Validation | None:
        """The score on the validation set, or None if there is none."""


@dataclass
class TrainerState:
    """The progress of a run. The field names are keys in checkpoints."""

    epochs: int = 0  # finished
    steps: int = 0
    tokens: int = 0
    first_loss: float = 0.0
    recent_loss: float = 0.0
    best_score: float | None = None
    best_epoch: int = 0
    losses: list[float] = field(default_factory=list)  # the mean of each finished epoch
    # Sums over the current epoch.
    epoch_steps: int = 0
    epoch_tokens: int = 0
    epoch_loss: float = 0.0

    def add_step(self, loss: float, token_count: int) -> None:
        if not self.steps:
            self.first_loss = self.recent_loss = loss
        self.recent_loss += (loss - self.recent_loss) / RECENT_STEPS
        self.steps += 1
        self.tokens += token_count
        self.epoch_steps += 1
        self.epoch_tokens += token_count
        self.epoch_loss += loss * token_count

    def end_epoch(self, mean_loss: float) -> None:
        self.losses.append(mean_loss)
        self.epochs += 1
        self.epoch_steps, self.epoch_tokens, self.epoch_loss = 0, 0, 0.0


class Adam:
    """Adam with decoupled weight decay, after clipping the norm of the whole gradient.

    Rows without a gradient are skipped, so a step's cost does not grow with the vocabulary.
    """

    def __init__(self, parameters: Parameters, clip: float, decay: float, threads: int) -> None:
        self._threads = threads  # each updates one partition of every parameter
        self._parameters, self._clip, self._decay = parameters, clip or math.inf, decay
        # The first and second moments: moving averages of the gradient and of its square.
        self.moments = {name: allocate_zeros(2, p.values.size) for name, p in parameters.items()}

    def step(
        self, tapes: Sequence[Tape], token_count: int, rate: float, number: int, pool: Executor
    ) -> float:
        """Take step `number`, counted from 1, on the mean gradient per token. Return its norm."""
        partitions, gradients = range(self._threads), {}
        for name, parameter in self._parameters.items():
            terms = [term for tape in tapes for term in tape.gradients[parameter]]
            gradients[name] = Gradient(terms, len(parameter.values), parameter.values[0].size)
        corrected_rate = rate * math.sqrt(1 - BETA2**number) / (1 - BETA1**number)

        def sum_squares(partition: int) -> float:
            return sum(g.compute_squared_norm(partition, self._threads) for g in gradients.values())

        def update(scale: float, partition: int) -> None:
            step = {"scale": scale, "beta1": BETA1, "beta2": BETA2, "rate": corrected_rate}
            for name, gradient in gradients.items():
                values = self._parameters[name].values
                step["decay_factor"] = 1 - rate * self._decay if values.ndim > 1 else 1  # no bias
                gradient.apply(step, values.ravel(), self.moments[name], partition, self._threads)

        norm = math.sqrt(sum(pool.map(sum_squares, partitions))) / token_count
        scale = (self._clip / norm if norm > self._clip else 1) / token_count
        list(pool.map(partial(update, scale), partitions))
        return norm


def fit[Model: TrainedModel](
    task: Task[Model],
    settings: FitSettings,
    threads: int,
    checkpoint: CheckpointManager | None = None,
    after_epoch: AfterEpoch[Model] | None = None,
    carried: Mapping[str, Floats] = frozendict(),
) -> None:
    """Train the task's parameters, and leave them as they were after the best epoch.

    `carried` has the arrays that one batch passes to the next, which a checkpoint must store.
    The same settings and number of threads give the same bytes, with or without a resume.
    """
    with open_network_pool(threads) as pool:
        _Trainer(task, settings, pool, threads, checkpoint, carried).train(after_epoch)


class _Trainer[Model: TrainedModel]:
    def __init__(
        self,
        task: Task[Model],
        settings: FitSettings,
        pool: Executor,
        threads: int,
        checkpoint: CheckpointManager | None,
        carried: Mapping[str, Floats],
    ) -> None:
        self._task, self._settings, self._pool, self._threads = task, settings, pool, threads
        self._optimizer = Adam(task.parameters, settings.clip, settings.decay, threads)
        self._values = as_tensors(task.parameters)
        self._best = {name: np.zeros(v.shape, np.float32) for name, v in self._values.items()}
        self._total_tokens = task.token_count * settings.iter
        self._remedy = _format_remedies(settings, task.cell)
        self._interrupted, self._checkpoint = threading.Event(), checkpoint
        self._state = TrainerState()
        if checkpoint:
            groups = {"values": self._values, "moments": self._optimizer.moments}
            groups |= {"best": self._best if settings.iter > 1 else {}, "carried": dict(carried)}
            arrays = {f"{g}.{name}": v for g, group in groups.items() for name, v in group.items()}
            environment = {"threads": threads, "processor kernel": get_kernel_name()}
            self._state = checkpoint.restore(self._state, arrays, environment, task.token_count)
        task.model.losses[:] = self._state.losses
        if self._state.steps:
            log.info("Resuming after %d steps", self._state.steps)

    def train(self, after_epoch: AfterEpoch[Model] | None) -> None:
        state, checkpoint = self._state, self._checkpoint
        with (
            defer_interrupts(self._interrupted.set) if checkpoint else nullcontext(),
            track_progress("training", "tokens", self._total_tokens, state.tokens) as meter,
        ):
            while not self._is_finished() and self._run_epoch(meter):
                result = after_epoch(self._task.model, state.epochs) if after_epoch else None
                if is_stop_request(result) or self._interrupted.is_set():
                    break
            if checkpoint:
                checkpoint.save(state)
                if self._interrupted.is_set():
                    checkpoint.confirm_saved()
        if state.best_score is not None and state.best_epoch < state.epochs:
            log.info("Keeping the weights of epoch %d, which did best", state.best_epoch)
            for name, values in self._values.items():
                values[:] = self._best[name]

    def _is_finished(self) -> bool:
        state, settings = self._state, self._settings
        stale_epochs = 0 if state.best_score is None else state.epochs - state.best_epoch
        return 0 < settings.patience <= stale_epochs or state.epochs == settings.iter

    @np.errstate(all="ignore")  # `_check_loss` reports an overflow, once
    def _run_epoch(self, meter: Progress) -> bool:
        """Return False if the epoch was interrupted."""
        state = self._state
        rng = np.random.default_rng([self._settings.seed, 0, state.epochs])
        batches = self._task.generate_batches(rng, self._threads)
        for shards in islice(batches, state.epoch_steps, None):
            self._run_step(shards)
            meter.update(min(state.tokens, self._total_tokens), loss=f"{state.recent_loss:.3f}")
            if self._interrupted.is_set():
                return False
            if self._checkpoint and self._checkpoint.is_due:
                self._checkpoint.save(state)
        self._end_epoch()
        return True

    def _run_step(self, shards: Sequence[Shard]) -> None:
        state, settings = self._state, self._settings

        def run_shard(index: int) -> tuple[Tape, Floats]:
            tape = Tape(np.random.default_rng([settings.seed, 1 + index, state.steps]))
            log_probs = shards[index](tape)
            tape.backward()
            return tape, log_probs

        tapes, outputs = zip(*self._pool.map(run_shard, range(len(shards))), strict=True)
        log_probs = np.concatenate(outputs)
        fraction = (state.tokens + len(log_probs) / 2) / self._total_tokens
        schedule = min(fraction / WARM_UP_FRACTION, (1 - fraction) / (1 - WARM_UP_FRACTION))
        rate = settings.alpha * max(0, schedule)
        norm = self._optimizer.step(tapes, len(log_probs), rate, state.steps + 1, self._pool)
        state.add_step(-float(log_probs.mean(dtype=float)), len(log_probs))
        self._check_loss(state.recent_loss if math.isfinite(norm) else math.nan)

    def _check_loss(self, loss: float, epoch_tokens: int | None = None) -> None:
        untrained_loss = max(self._task.untrained_loss, self._state.first_loss, MIN_UNTRAINED_LOSS)
        check_divergence(loss, untrained_loss, self._state.epochs + 1, self._remedy, epoch_tokens)

    def _end_epoch(self) -> None:
        state = self._state
        self._check_loss(loss := state.epoch_loss / state.epoch_tokens, state.epoch_tokens)
        validation = self._task.validate(self._pool, self._threads)
        if validation and not math.isfinite(validation.score):
            self._check_loss(math.nan)
        state.end_epoch(loss)
        self._task.model.losses.append(loss)
        summary = f", validation {validation.summary}" if validation else ""
        log.info("Epoch %d of %d: loss %.4f%s", state.epochs, self._settings.iter, loss, summary)
        if validation and (state.best_score is None or validation.score > state.best_score):
            state.best_score, state.best_epoch = validation.score, state.epochs
            if not self._is_finished():
                for name, values in self._values.items():
                    self._best[name][:] = values


def _format_remedies(settings: FitSettings, cell: Cell) -> str:
    """The changes that may prevent divergence, the likeliest first."""
    remedies = [t"an `alpha` below {settings.alpha:g}"]
    if settings.decay > 1 and settings.alpha * settings.decay > 1:  # a step negates the weights
        remedies.insert(0, t"a `decay` below {min(1 / settings.alpha, 1):g}")
    if not settings.clip:
        remedies.append(t"`clip=1`")
    if cell == "relu":
        remedies.append(t"`cell` tanh or lstm, whose states are bounded")
    return ", or ".join(map(format_message, remedies))
