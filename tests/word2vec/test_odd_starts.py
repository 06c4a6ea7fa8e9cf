"""Starting vectors that are not those of a well-trained model."""

import numpy as np
import pytest

from w2v import WordVectors, train, train_sentences
from w2v.lm.neural.settings import NeuralSettings
from w2v.lm.neural.training import train_neural
from w2v.lm.scoring import score_text

WORDS, SIZE = [f"w{number}" for number in range(400)], 10


@pytest.fixture(scope="module")
def text():
    ranks = np.random.default_rng(0).zipf(1.3, (600, 12)) - 1
    return [[WORDS[rank % len(WORDS)] for rank in line] for line in ranks]


@pytest.fixture
def rows():
    return np.random.default_rng(1).normal(size=(len(WORDS), SIZE)).astype(np.float32)


@pytest.mark.parametrize(
    ("trainer", "options"),
    [
        (train, {}),
        (train, {"preset": "fast"}),
        (train, {"alpha": 0.02}),
        (train_sentences, {"model": "siamese"}),
        (train_sentences, {"model": "fastsent"}),
    ],
)
def test_a_row_of_zeros_gets_a_direction_only_from_the_text(trainer, options, text, rows):
    rows[:2] = 0
    pretrained = WordVectors(["<pad>", *WORDS[1:]], rows)
    result = trainer(text, init=pretrained, iter=1, seed=1, **options)
    assert not result["<pad>"].any()
    assert result["w1"].any()


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("long_rows", [2, 12])
def test_a_few_long_rows_do_not_make_training_diverge(long_rows, freeze, text, rows):
    rows[:long_rows] *= 100
    result = train(text, init=WordVectors(WORDS, rows), freeze=freeze, sample=0, seed=1)
    assert result.lengths[:long_rows] == pytest.approx(
        np.linalg.norm(rows[:long_rows], axis=1), 0.6
    )


@pytest.mark.parametrize("freeze", [0, 1])
def test_freeze_may_be_a_number_as_on_the_command_line(freeze, text, rows):
    results = [
        train(text, init=WordVectors(WORDS, rows), freeze=value, iter=1, seed=1).vectors
        for value in (freeze, bool(freeze))
    ]
    assert np.array_equal(*results)


@pytest.mark.parametrize("model", ["nnlm", "rnn"])
def test_a_network_on_frozen_vectors_does_not_depend_on_their_scale(model, text, rows):
    settings, perplexities = NeuralSettings(model, freeze=True, hidden=16, iter=1), []
    for scale in (1e-3, 1e3):
        pretrained = WordVectors(WORDS[1:], rows[1:] * scale)
        network = train_neural(text[:200], settings, threads=1, vectors=pretrained)
        assert np.array_equal(network.vectors["w1"], pretrained["w1"])
        perplexities.append(score_text(network, text[200:250]).perplexity)
    assert perplexities[0] == pytest.approx(perplexities[1], rel=1e-3)
