"""A damaged checkpoint is refused, and one that cannot be saved costs nothing else."""

import errno
import os
import signal

import numpy as np
import pytest

from tests.fixtures.make import TEXT
from w2v import Checkpoint, NeuralSettings, W2VError, train, train_neural, train_sentences
from w2v.storage.checkpoints import CheckpointManager, read_checkpoint
from w2v.training.trainer import TrainerState

SMALL = {"size": 6, "iter": 3, "seed": 1, "threads": 1}
NETWORK = NeuralSettings("rnn", size=6, iter=2)
TRAINERS = {
    "words": lambda **options: train(TEXT, sample=0, **SMALL, **options),
    "sentences": lambda **options: train_sentences(TEXT, **SMALL, **options),
    "network": lambda **options: train_neural(TEXT, NETWORK, **options).vectors,
}


def raise_disk_full(monkeypatch):
    def fail(_descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_damaged_checkpoint_is_refused(trainer, tmp_path):
    TRAINERS[trainer](checkpoint=(checkpoint := Checkpoint(path := tmp_path / "run")))
    data = bytearray(path.read_bytes())
    data[-200] ^= 1
    path.write_bytes(data)
    with pytest.raises(W2VError, match="run: is damaged"):
        TRAINERS[trainer](checkpoint=checkpoint)


@pytest.mark.parametrize("trainer", TRAINERS)
@pytest.mark.parametrize("interval", [0, 600])
def test_failed_saves_do_not_cost_the_result(trainer, interval, tmp_path, monkeypatch, caplog):
    save = CheckpointManager.save
    monkeypatch.setattr(
        CheckpointManager, "save", lambda *a: (raise_disk_full(monkeypatch), save(*a))
    )
    result = TRAINERS[trainer](checkpoint=Checkpoint(tmp_path / "run", interval))
    assert np.array_equal(result.vectors, TRAINERS[trainer]().vectors)
    assert caplog.text.count("The checkpoint was not saved") == 1
    assert "run: No space left on device" in caplog.text
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("trainer", TRAINERS)
def test_an_interrupted_run_says_that_it_was_not_saved(trainer, tmp_path, monkeypatch):
    def interrupt(_checkpointer):
        raise_disk_full(monkeypatch)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(CheckpointManager, "is_due", property(interrupt))
    with pytest.raises(W2VError, match=r"run: No space left.*would start from the beginning"):
        TRAINERS[trainer](checkpoint=Checkpoint(tmp_path / "run"))


def test_only_the_latest_save_counts_for_an_interrupted_run(tmp_path, monkeypatch):
    checkpoint, arrays = Checkpoint(tmp_path / "run"), {"weights": np.ones(3)}
    checkpointer = CheckpointManager(checkpoint, {})
    checkpointer.restore(TrainerState(), arrays, {}, 1)
    for step, start in enumerate(["the beginning", "an earlier checkpoint"], 1):
        with monkeypatch.context() as patch:
            raise_disk_full(patch)
            checkpointer.save(TrainerState(step))
        with pytest.raises(W2VError, match=f"was not saved, and would start from {start}"):
            checkpointer.confirm_saved()
        checkpointer.save(TrainerState(step))
        checkpointer.confirm_saved()
        manager = CheckpointManager(checkpoint, read_checkpoint(checkpoint))
        assert manager.restore(TrainerState(), arrays, {}, 10) == TrainerState(step)
