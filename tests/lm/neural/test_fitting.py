import os
import signal
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from w2v import Checkpoint, W2VError
from w2v.nn.fitting import Adam, FitSettings, Validation, fit
from w2v.nn.layers import Embedding, apply_dropout
from w2v.nn.parameters import Factors, Layer, Parameter, Tape, initialize_parameters
from w2v.nn.pool import open_network_pool
from w2v.nn.softmax import Softmax
from w2v.storage.checkpoints import CheckpointManager, read_checkpoint


class Successors(Layer):
    """Learns that each id is followed by the next."""

    cell, token_count, untrained_loss = "tanh", 200, np.log(10)

    def __init__(self, scores=None, interrupt_at=None):
        self.embedding, self.output = Embedding(10, 8), Softmax(8, 10)
        self.model = SimpleNamespace(losses=[])
        self.parameters = self.get_parameters()
        initialize_parameters(self.parameters, 0)
        self.scores, self.interrupt_at, self.tables, self.batch_count = scores, interrupt_at, [], 0

    def compute_logs(self, ids, tape):
        return self.output(
            apply_dropout(self.embedding(ids, tape), 0.1, tape), (ids + 1) % 10, tape
        )

    def generate_batches(self, rng, threads):
        for batch in rng.integers(10, size=(10, 20), dtype=np.int32):
            self.batch_count += 1
            if self.batch_count == self.interrupt_at:
                os.kill(os.getpid(), signal.SIGINT)
            yield [partial(self.compute_logs, ids) for ids in np.array_split(batch, threads)]

    def validate(self, pool, threads):
        self.tables.append(self.embedding.table.values.copy())
        return self.scores and Validation(self.scores[len(self.tables) - 1], "as scripted")


@pytest.mark.parametrize("threads", [1, 3])
def test_a_task_is_learnt(threads):
    task = Successors()
    fit(task, FitSettings(iter=5, alpha=0.1), threads)
    assert task.compute_logs(np.arange(10, dtype=np.int32), None).min() > np.log(0.9)


def test_training_stops_when_patience_ends_and_keeps_the_best_epoch():
    task = Successors(scores=[1, 3, 2, 3, 9])
    fit(task, FitSettings(iter=5, alpha=0.1, patience=2), 1)
    assert len(task.tables) == 4
    np.testing.assert_array_equal(task.embedding.table.values, task.tables[1])


@pytest.mark.parametrize(
    ("result", "epoch_count"),
    [(True, 1), (np.True_, 1), (np.False_, 3), (None, 3), (1, 3), ("stop", 3), (np.ones(2), 3)],
)
def test_only_a_boolean_true_from_the_callback_stops_a_run(result, epoch_count):
    task = Successors()
    fit(task, FitSettings(iter=3, alpha=0.1), 1, after_epoch=lambda model, epoch: result)
    assert len(task.model.losses) == epoch_count


def open_manager(checkpoint):
    return CheckpointManager(checkpoint, read_checkpoint(checkpoint))


def test_an_interrupted_run_resumes_to_the_same_bytes(tmp_path):
    settings, checkpoint = FitSettings(iter=3, alpha=0.1), Checkpoint(tmp_path / "run")
    uninterrupted, resumed = Successors(), Successors()
    fit(uninterrupted, settings, 2)
    with pytest.raises(KeyboardInterrupt):
        fit(Successors(interrupt_at=14), settings, 2, open_manager(checkpoint))
    fit(resumed, settings, 2, open_manager(checkpoint))
    assert len(resumed.tables) == 2
    assert resumed.model.losses == uninterrupted.model.losses
    np.testing.assert_array_equal(resumed.tables[-1], uninterrupted.tables[-1])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"alpha": 100}, "an `alpha` below 100"),
        ({"alpha": 1e30}, r"an `alpha` below 1e\+30"),
        ({"alpha": 100, "clip": 0}, "an `alpha` below 100, or `clip=1`"),
        ({"alpha": 0.01, "decay": 1000}, "a `decay` below 1, or an `alpha` below 0.01"),
    ],
)
def test_divergence_is_reported_with_its_likely_causes(changes, remedy):
    with pytest.raises(W2VError, match=f"diverged in epoch 1.*; try {remedy}$"):
        fit(Successors(), FitSettings(iter=2, **changes), 1)


def test_a_score_that_is_not_a_number_is_never_the_best():
    with pytest.raises(W2VError, match="diverged in epoch 1: its loss is nan"):
        fit(Successors(scores=[np.nan]), FitSettings(iter=1, alpha=0.1), 1)


@pytest.mark.usefixtures("each_kernel")
@pytest.mark.parametrize("clip", [0, 0.5])
def test_adam_follows_its_formula_on_the_rows_that_have_a_gradient(clip, summed_gradient):
    rng, table = np.random.default_rng(0), Parameter(3000, 13, spread=1)
    initialize_parameters({"table": table}, 0)
    optimizer = Adam({"table": table}, clip, decay=0.1, threads=2)
    values, mean, square = table.values.astype(float), *np.zeros((2, 3000, 13))
    for number in (1, 2, 3):
        tapes = [Tape(rng), Tape(rng)]
        block = rng.normal(size=(1500, 13)).astype(np.float32)
        tapes[0].add_rows(table, block, [100 * number, 2000], [1400, 100])
        factors = Factors(block[:9], np.int32([2, 7]))
        tapes[1].add_rows(table, block[: 2 * 100 + 7], [5, 1290], [1300, 13], factors)
        for tape in tapes:
            rows = rng.integers(3000, size=400)
            tape.add_rows(table, rng.normal(size=(400, 13)).astype(np.float32), rows)
        gradient = sum(summed_gradient(tape, table) for tape in tapes) / 50
        with open_network_pool(2) as pool:
            norm = optimizer.step(tapes, 50, 0.01, number, pool)
        assert norm == pytest.approx(np.linalg.norm(gradient), rel=1e-5)
        has_gradient, gradient = gradient.any(axis=1), gradient * (clip / norm if clip else 1)
        mean[has_gradient] = 0.9 * mean[has_gradient] + 0.1 * gradient[has_gradient]
        square[has_gradient] = 0.999 * square[has_gradient] + 0.001 * gradient[has_gradient] ** 2
        step = (
            mean[has_gradient] / np.sqrt(square[has_gradient] + 1e-16) * (1 - 0.999**number) ** 0.5
        )
        values[has_gradient] = values[has_gradient] * (1 - 0.001) - 0.01 * step / (1 - 0.9**number)
        np.testing.assert_allclose(table.values, values, atol=1e-5)
