import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from w2v import Checkpoint, W2VError, count_words, train_model
from w2v.storage import checkpoints as checkpoint_module
from w2v.training import config, schedule
from w2v.training.trainer import Trainer
from w2v.word2vec import presets

SETTINGS = {"size": 10, "iter": 4, "seed": 3}


@pytest.fixture
def run(topics, tmp_path, monkeypatch):
    monkeypatch.setattr(schedule, "MIN_ROUND_COUNT", 50)
    monkeypatch.setattr(schedule, "TOKENS_PER_WORKER", 1000)

    def get_weights(source=topics, saving=True, **options):
        checkpoint = Checkpoint(tmp_path / "run.ckpt", 0) if saving else None
        model = train_model(source, checkpoint=checkpoint, **SETTINGS | options)
        return model.weights.matrix.tobytes()

    return get_weights


def fail_in_epoch_three(_model, epoch):
    if epoch == 3:
        raise RuntimeError


@pytest.mark.parametrize("settings", [{"threads": 1}, {"threads": 3, "hs": True, "maxn": 4}])
def test_a_resumed_run_equals_an_uninterrupted_one(run, caplog, settings):
    with pytest.raises(RuntimeError):
        run(after_epoch=fail_in_epoch_three, **settings)
    with caplog.at_level(logging.INFO, "w2v"):
        resumed = run(**settings)
    assert "Resuming at 50.0%" in caplog.text
    assert resumed == run(saving=False, **settings)


@pytest.mark.parametrize("threads", [1, 3])
def test_words_that_defer_their_ngrams_resume_to_the_same_bytes(run, plan_for_text, threads):
    plan_for_text()
    settings = {"threads": threads, "maxn": 4, "hs": True, "topic_weight": 0.5}
    derived = []

    def fail(model, epoch):
        derived.append(len(model.weights.derived))
        fail_in_epoch_three(model, epoch)

    with pytest.raises(RuntimeError):
        run(after_epoch=fail, **settings)
    assert all(derived)
    assert run(**settings) == run(saving=False, **settings)


def test_deferred_words_are_composed_again_on_other_threads(
    run, topics, tmp_path, plan_for_text, purity
):
    plan_for_text()
    with pytest.raises(RuntimeError):
        run(after_epoch=fail_in_epoch_three, maxn=4, threads=1)
    checkpoint = Checkpoint(tmp_path / "run.ckpt")
    model = train_model(topics, checkpoint=checkpoint, maxn=4, threads=2, **SETTINGS)
    assert len(model.weights.derived)
    assert model.losses[-1] < model.losses[1]
    assert purity(model.vectors()) > 0.9


@pytest.mark.parametrize("settings", [{"cbow": False}, {"preset": "best", "threads": 3}])
def test_a_resumed_run_keeps_its_plan_when_the_rules_change(
    run, plan_for_text, monkeypatch, settings
):
    plan_for_text()
    expected = run(saving=False, **settings)
    with pytest.raises(RuntimeError):
        run(after_epoch=fail_in_epoch_three, **settings)
    plan_for_text(negative_reuse=1, logit_offset=0.5)
    monkeypatch.setattr(schedule, "MAX_CHUNK_TOKENS", 900)
    monkeypatch.setattr(schedule, "MAX_ROUND_TOKENS", 2000)
    monkeypatch.setattr(presets, "MIN_RETAINED_FRACTIONS", (0.99, 0.99))
    assert run(**settings) == expected
    assert run(saving=False, **settings) != expected


def test_a_resumed_run_keeps_its_vocabulary_when_the_rules_change(run, monkeypatch):
    expected = run(saving=False)
    with pytest.raises(RuntimeError):
        run(after_epoch=fail_in_epoch_three)
    monkeypatch.setattr(config, "_select_words", lambda counts, *_: counts.build_vocabulary(100))
    assert run() == expected


def test_another_vocabulary_is_refused(run, topics):
    run(vocabulary=count_words(topics, max_vocab=500))
    with pytest.raises(W2VError, match="was saved with another vocabulary"):
        run(vocabulary=count_words(topics, max_vocab=400))


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_saves_in_the_middle_of_a_load(run, monkeypatch, caplog, threads):
    def interrupt(trainer, _token_count):
        if trainer._executor.finished_chunk_count and not trainer._is_interrupted:
            signal.raise_signal(signal.SIGINT)

    slow = {"threads": threads, "cbow": False, "size": 200, "iter": 1}
    caplog.set_level(logging.INFO, "w2v")
    with monkeypatch.context() as patch:
        patch.setattr("w2v.training.trainer.POLL_SECONDS", 0.001)
        patch.setattr(Trainer, "_show_progress", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(**slow)
    assert run(**slow) == run(saving=False, **slow)
    resumed, uninterrupted = (
        line.split(" words/s")[0] for line in caplog.messages if "epoch=" in line
    )
    assert "Resuming at" in caplog.text
    assert resumed == uninterrupted


def test_a_second_ctrl_c_keeps_the_previous_checkpoint(run, tmp_path, monkeypatch):
    with pytest.raises(RuntimeError):
        run(after_epoch=fail_in_epoch_three)
    before, saved = (tmp_path / "run.ckpt").read_bytes(), checkpoint_module.save_model

    def interrupted_save(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
            saved(*arguments)

    monkeypatch.setattr(checkpoint_module, "save_model", interrupted_save)
    with pytest.raises(KeyboardInterrupt):
        run(after_epoch=lambda *_: signal.raise_signal(signal.SIGINT))
    assert (tmp_path / "run.ckpt").read_bytes() == before
    assert os.listdir(tmp_path) == ["run.ckpt"]


def test_a_rerun_after_success_trains_nothing(run):
    assert run() == run(after_epoch=fail_in_epoch_three)


def test_other_threads_resume_with_a_log_line(run, caplog):
    with pytest.raises(RuntimeError):
        run(threads=1, after_epoch=fail_in_epoch_three)
    with caplog.at_level(logging.INFO, "w2v"):
        run(threads=3)
    assert "was saved with `threads=1`, not 3" in caplog.text
    assert "epoch=4/4" in caplog.text


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"size": 11}, "`size=10`, not 11"),
        ({"cbow": False}, "`cbow=1`, not 0"),
        ({"source": [["a", "b"]] * 9}, "another corpus"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused(run, change, difference):
    run()
    with pytest.raises(W2VError, match=f"run.ckpt: was saved with {difference};"):
        run(**change)


def test_another_file_is_never_taken_for_a_checkpoint(run, tmp_path):
    (tmp_path / "run.ckpt").write_text("my notes")
    with pytest.raises(W2VError, match="is not a checkpoint that w2v saved"):
        run()
    assert (tmp_path / "run.ckpt").read_text() == "my notes"


def test_signals_of_any_kind_do_not_change_the_result(w2v, topics, tmp_path):
    flags = ["train", "-train", topics, "-size", 30, "-iter", 40, "-seed", 1, "-threads", 2]
    saving = [*flags, "-output", "resumed", "-checkpoint", "run.ckpt", "-checkpoint-interval"]
    for delay, (sign, interval) in enumerate([(signal.SIGTERM, 600), (signal.SIGKILL, 0)] * 2):
        with w2v.start(*saving, interval) as process:
            next(line for line in process.stderr if line.startswith(b"epoch="))
            time.sleep(delay / 100)
            process.send_signal(sign)
            assert process.wait() == -sign
        assert (tmp_path / "run.ckpt").exists()
    assert "Resuming at" in w2v(*saving, 600).stderr
    w2v(*flags, "-output", "whole")
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()


def test_numpy_numbers_serve_as_settings(run):
    numbers = {"size": np.int16(300), "iter": np.int8(1), "alpha": np.float32(1 / 32)}
    assert run(**numbers, cbow=np.True_) == run(saving=False, size=300, iter=1, alpha=1 / 32)


def test_an_unwritable_checkpoint_is_refused_before_training(topics, tmp_path):
    checkpoint = Checkpoint(tmp_path / "missing" / "run.ckpt")
    with pytest.raises(W2VError, match="No such file"):
        train_model(topics, checkpoint=checkpoint, after_epoch=fail_in_epoch_three)


def test_ctrl_c_while_threads_start_leaves_none_waiting(run, monkeypatch):
    submit, started = ThreadPoolExecutor.submit, []

    def interrupted_submit(pool, *task):
        if started:  # which would wait for this one at the first barrier
            signal.raise_signal(signal.SIGINT)
        started.append(submit(pool, *task))
        return started[-1]

    def interrupt_the_start(_model):
        monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupted_submit)

    monkeypatch.setattr("w2v.word2vec.model.count_usable_cores", lambda: 2)
    monkeypatch.setattr(schedule, "MIN_FLOPS_PER_BARRIER", 1)
    with pytest.raises(KeyboardInterrupt):
        run(saving=False, threads=2, before_training=interrupt_the_start)
    assert [thread.done() for thread in started] == [True]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_slow_load_does_not_put_off_the_checkpoint(run, monkeypatch, caplog, threads):
    monkeypatch.setattr(checkpoint_module, "SAVE_TIMEOUT_SECONDS", 0.02)
    monkeypatch.setattr("w2v.training.trainer.POLL_SECONDS", 0.001)
    slow = {"threads": threads, "cbow": False, "size": 200, "iter": 2}
    with caplog.at_level(logging.INFO, "w2v"):
        assert run(**slow) == run(saving=False, **slow)
    assert caplog.text.count("Saved checkpoint") > slow["iter"]
