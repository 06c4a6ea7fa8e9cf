"""One batch through the real trainer, against the loss written out in double precision."""

import logging
import re

import numpy as np
import pytest

from w2v import WordVectors, train_sentences
from w2v.sentences.siamese import INIT_STANDARD_DEVIATION

SCALE = 3.0
WORDS = [f"w{k}" for k in range(9)]
# Words repeat within and across sentences. These are fewer than a run, so they keep their order.
FIRST = ["w3 w1 w3", "w0", "w5 w2 w8 w1", "w7 w7", "w4 w0 w6", "w2 w5", "w8 w3 w1 w0 w6"]
SECOND = ["w6 w4", "w1 w2 w7", "w5", "w8 w0 w4", "w3 w2", "w7 w6 w5 w1", "w4 w8"]
SENTENCES = [line.split() for line in FIRST + SECOND]
CORPUS = [*SENTENCES[: len(FIRST)], [], *SENTENCES[len(FIRST) :]]
# The offsets of a sentence's negatives in the ring buffer of 14 sentences.
OFFSETS = {1: [4], 2: [4, -4], 3: [2, -2, 4], 6: [2, -2, 4, -4, 6, -6], 10: [2, -2, 4, -4, 6, -6]}


def compute_total_loss(rows, negative):
    means = np.array([rows[[WORDS.index(word) for word in words]].mean(0) for words in SENTENCES])
    units = means / np.linalg.norm(means, axis=1, keepdims=True)
    total, n = 0.0, len(SENTENCES)
    for k in range(n):
        document = range(len(FIRST)) if k < len(FIRST) else range(len(FIRST), n)
        positives = [other for other in (k - 1, k + 1) if other in document]
        negatives = [(k + offset) % n for offset in OFFSETS[negative]]
        scores = SCALE * units[positives + negatives] @ units[k]
        total += np.log(np.exp(scores).sum()) - scores[: len(positives)].mean()
    return total


def compute_numerical_gradient(rows, negative, step=1e-7):
    gradient = np.zeros_like(rows)
    for index in np.ndindex(rows.shape):
        delta = np.zeros_like(rows)
        delta[index] = step
        gradient[index] = compute_total_loss(rows + delta, negative) - compute_total_loss(
            rows - delta, negative
        )
    return gradient / (2 * step)


def create_initial_rows(size):
    rows = np.random.default_rng(size).normal(size=(len(WORDS), size))
    return rows * INIT_STANDARD_DEVIATION / np.sqrt(np.mean(rows**2, axis=1, keepdims=True))


def train_rows(rows, **settings):
    settings = {"iter": 1, "min_count": 1, "threads": 1, "scale": SCALE, **settings}
    vectors = train_sentences(CORPUS, init=WordVectors(WORDS, rows), **settings)
    return np.array([vectors[word] for word in WORDS])


@pytest.mark.parametrize(("size", "negative"), [(3, 1), (16, 2), (5, 3), (21, 6), (4, 10)])
def test_sgd_steps_along_the_gradient(size, negative):
    rows = create_initial_rows(size)
    step = rows - train_rows(rows, negative=negative, adagrad=False, alpha=1)
    expected = compute_numerical_gradient(rows, negative)
    np.testing.assert_allclose(step, expected, atol=1e-4 * np.abs(expected).max())


def test_adagrad_divides_by_the_root_of_a_rows_summed_squares():
    expected = rows = create_initial_rows(6)
    squares = np.zeros((len(WORDS), 1))
    for rate in (0.004, 0.002):
        gradient = compute_numerical_gradient(expected, 2)
        squares += np.sum(gradient**2, axis=1, keepdims=True)
        expected = expected - rate * gradient / np.sqrt(squares)
    np.testing.assert_allclose(
        train_rows(rows, negative=2, alpha=0.004, iter=2), expected, atol=1e-6
    )


def test_the_logged_loss_is_the_mean_cross_entropy(caplog):
    rows = create_initial_rows(7)
    with caplog.at_level(logging.INFO, "w2v"):
        train_rows(rows, negative=3)
    logged = float(re.search(r"epoch=1/1 loss=(\S+)", caplog.text)[1])
    assert logged == pytest.approx(compute_total_loss(rows, 3) / len(SENTENCES), abs=1e-4)
