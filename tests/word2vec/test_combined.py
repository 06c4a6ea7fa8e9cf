"""Runs with a composite worker: `RateSwitchedWorker` or `MultiTaskWorker`."""

import numpy as np
import pytest

from w2v import train
from w2v.training import schedule


@pytest.mark.parametrize("cbow", [False, True])
def test_blocks_take_over_as_the_rate_falls(topics, plan_for_text, purity, cbow):
    def get_first_and_last_losses(**plan):
        plan_for_text(**plan)
        epochs = []
        run = {"size": 16, "iter": 3, "alpha": 0.06, "seed": 1, "threads": 1, "cbow": cbow}
        train(topics, after_epoch=lambda model, _: epochs.append(model.vectors()), **run)
        return epochs[0], epochs[-1]

    first, last = get_first_and_last_losses(highest_block_rate=0.03)
    first_by_words, last_by_words = get_first_and_last_losses(highest_block_rate=0)
    assert np.array_equal(first.vectors, first_by_words.vectors)
    assert not np.array_equal(last.vectors, last_by_words.vectors)
    assert purity(last) > 0.95


@pytest.mark.parametrize("other", [{}, {"maxn": 4}, {"optimizer": "adagrad"}], ids=str)
def test_topics_repeat_on_several_workers(topics, monkeypatch, purity, other):
    monkeypatch.setattr(schedule, "TOKENS_PER_WORKER", 1000)
    monkeypatch.setattr(schedule, "MIN_ROUND_COUNT", 100)
    run = {"size": 16, "iter": 2, "topic_weight": 0.5, "seed": 1} | other
    one, again, baseline = (train(topics, threads=threads, **run) for threads in (3, 3, 1))
    assert np.array_equal(one.vectors, again.vectors)
    assert not np.array_equal(one.vectors, baseline.vectors)
    assert purity(one) > 0.95
