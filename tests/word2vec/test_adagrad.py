import numpy as np
import pytest
from numpy.testing import assert_array_equal

from w2v import WordVectors, train, train_model
from w2v.training import schedule


@pytest.mark.parametrize(
    "settings",
    [{"size": 200, "alpha": 0.05}, {"position_weights": True}, {"cbow": False, "minn": 4}],
    ids=str,
)
def test_every_model_learns_topics(topics, purity, settings):
    vectors = train(topics, optimizer="adagrad", **{"size": 16, "iter": 3} | settings)
    assert purity(vectors) > 0.95


@pytest.mark.parametrize("repeatable", [False, True])
def test_the_accumulators_of_threads_add_up(monkeypatch, topics, repeatable):
    monkeypatch.setattr(schedule, "TOKENS_PER_WORKER", 1)
    monkeypatch.setattr(schedule, "MIN_ROUND_COUNT", 100)
    # At this rate the gradients keep their initial values.
    settings = {"optimizer": "adagrad", "size": 16, "iter": 1, "alpha": 1e-6}
    one, two = (
        train_model(topics, threads=threads, repeatable=repeatable, **settings).weights.matrix
        for threads in (1, 2)
    )
    assert two[:, 16].sum() == pytest.approx(one[:, 16].sum(), rel=0.05)


def test_accumulators_stay_out_of_a_saved_model_and_frozen_words_stay(topics, tmp_path):
    model = train_model(topics, optimizer="adagrad", size=16, iter=1, minn=4)
    model.save(tmp_path / "model.w2v")
    saved = WordVectors.load(tmp_path / "model.w2v")
    assert_array_equal(saved.vectors, model.vectors().vectors)
    assert_array_equal(saved["t3w777"], model.vectors()["t3w777"])
    continued = train(topics, init=saved, freeze=True, optimizer="adagrad", iter=1)
    assert_array_equal(continued.vectors, saved.vectors)


def test_decay_is_not_scaled_like_a_gradient(topics):
    # At this rate gradient steps hardly change the rows.
    settings = {"size": 16, "iter": 1, "alpha": 1e-5, "decay": 1000, "init_range": 1}
    lengths = [
        np.linalg.norm(train(topics, **settings | changes).vectors)
        for changes in ({"decay": 0}, {}, {"optimizer": "adagrad"})
    ]
    assert lengths[0] - lengths[2] == pytest.approx(lengths[0] - lengths[1], rel=0.05)
