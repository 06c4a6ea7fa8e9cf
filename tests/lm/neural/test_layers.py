from functools import partial

import numpy as np
import pytest
from scipy.special import log_softmax

from w2v.nn.kernel import PackedMatrix
from w2v.nn.layers import Dense, Embedding, apply_dropout, concatenate_branches
from w2v.nn.parameters import Layer, Tape, initialize_parameters
from w2v.nn.recurrent import Bidirectional, Recurrent, Sequences
from w2v.nn.softmax import Softmax, TwoLevelSoftmax

pytestmark = pytest.mark.usefixtures("each_kernel")

CELLS = ["lstm", "tanh", "relu"]
LENGTHS = [3, 7, 0, 1, 7, 4]
ROWS = sum(LENGTHS)


def draw_normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def compute_reference_recurrence(layer, rows):
    """One sequence by the textbook, in double precision."""
    h, c, outputs = np.zeros(layer.units), np.zeros(layer.units), []
    for x in rows:
        sums = x @ layer.input_weights.values + h @ layer.state_weights.values + layer.bias.values
        if layer.cell == "lstm":
            i, f, _, o = np.split(1 / (1 + np.exp(-sums)), 4)
            c = f * c + i * np.tanh(np.split(sums, 4)[2])
            h = o * np.tanh(c)
        else:
            h = np.tanh(sums) if layer.cell == "tanh" else np.maximum(sums, 0)
        outputs.append(h)
    return np.reshape(outputs, (-1, layer.units))


def create_random_recurrent(cell, reverse=False):
    layer = Recurrent(5, 19, cell, reverse)
    for seed, parameter in enumerate(layer.get_parameters().values()):
        parameter.values = 0.25 * draw_normal(*parameter.values.shape, seed=seed)
    return layer


@pytest.mark.parametrize("shape", [(1, 1, 1), (7, 33, 17), (13, 700, 64), (200, 9, 41)])
def test_a_packed_product_is_the_product(shape):
    rows, depth, columns = shape
    left, right = draw_normal(rows, depth), draw_normal(depth, columns, seed=1)
    for order in "CF":
        product = PackedMatrix(np.asarray(right, order=order)).left_multiply(
            np.asarray(left, order=order)
        )
        np.testing.assert_allclose(product, left @ right, atol=2e-4)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("cell", CELLS)
def test_a_recurrence_follows_its_formula_in_each_sequence(cell, reverse):
    layer, x, direction = (
        create_random_recurrent(cell, reverse),
        draw_normal(ROWS, 5),
        -1 if reverse else 1,
    )
    parts = np.split(x, np.cumsum(LENGTHS)[:-1])
    expected = np.vstack(
        [compute_reference_recurrence(layer, part[::direction])[::direction] for part in parts]
    )
    np.testing.assert_allclose(layer(x, Sequences(LENGTHS), None), expected, atol=2e-5)


@pytest.mark.parametrize("cell", CELLS)
def test_a_state_carries_sequences_on_until_it_is_cleared(cell):
    layer, x = create_random_recurrent(cell), draw_normal(9, 5)
    state = np.zeros((2, layer.state_size), np.float32)
    layer(x[[0, 4, 5, 6]], Sequences([1, 3]), None, state)
    resets = np.array([False, False, False, False, True])
    rest = layer(x[[1, 2, 3, 7, 8]], Sequences([3, 2], resets), None, state)
    whole = layer(x, Sequences([4, 4, 1]), None)
    np.testing.assert_allclose(rest, whole[[1, 2, 3, 7, 8]], atol=1e-6)


class Tagger(Layer):
    def __init__(self, cell):
        self.embeddings = [Embedding(11, 5), Embedding(3, 2)]
        self.stack = [Bidirectional(7, 9, cell), Recurrent(18, 5, cell)]
        self.dense = Dense(5, 17, "tanh" if cell == "lstm" else cell)
        self.output = Softmax(17, 19)


@pytest.mark.parametrize("cell", CELLS)
def test_gradients_match_finite_differences(cell, check_gradients):
    network, rng = Tagger(cell), np.random.default_rng(1)
    *ids, targets = (rng.integers(count, size=ROWS, dtype=np.int32) for count in (11, 3, 19))
    sequences = Sequences(LENGTHS, resets=np.arange(ROWS) == 6)

    def run(tape):
        x = concatenate_branches(list(map(partial, network.embeddings, ids, strict=True)), tape)
        for layer in network.stack:
            x = layer(apply_dropout(x, 0.2, tape), sequences, tape)
        return network.output(network.dense(x, tape), targets, tape)

    # A step may cross one of ReLU's corners.
    check_gradients(network.get_parameters(), run, tolerance=0.03 if cell == "relu" else 0.005)


def test_the_softmax_gives_log_probabilities_even_of_extreme_scores():
    layer, x = Softmax(4, 21), draw_normal(6, 4) * np.float32([[1], [1], [1], [10], [100], [1000]])
    initialize_parameters(layer.get_parameters(), 0)
    layer.bias.values = draw_normal(21)
    targets, scores = (
        np.array([0, 20, 7, 7, 16, 3], np.int32),
        layer.compute_logits(x).astype(float),
    )
    expected = scores[np.arange(6), targets] - np.logaddexp.reduce(scores, axis=1)
    np.testing.assert_allclose(layer(x, targets, None), expected, rtol=1e-5, atol=1e-5)
    with pytest.raises(IndexError):
        layer(x, targets + 1, None)


@pytest.mark.parametrize("size", [5, 32])
def test_the_two_level_softmax_multiplies_two_choices(size, check_gradients):
    edges, targets = [3, 4, 13, 20, 43], np.int32([42, 0, 3, 5, 12, 2, 20, 4, 30, 7, 9, 6, 8, 4])
    dense, layer, x = Dense(4, size), TwoLevelSoftmax(size, edges), draw_normal(len(targets), 4)
    parameters = {"input": dense.weights, **layer.get_parameters()}
    check_gradients(parameters, lambda tape: layer(dense(x, tape), targets, tape))
    scores = layer.words.compute_logits(dense(x, None))
    first = log_softmax(
        np.hstack([scores[:, :3], layer.classes.compute_logits(dense(x, None))]), axis=1
    )
    second = [log_softmax(part, axis=1) for part in np.hsplit(scores, edges[:-1])[1:]]
    log_probs = np.hstack(
        [first[:, :3], *(part + first[:, [3 + k]] for k, part in enumerate(second))]
    )
    expected = log_probs[np.arange(len(targets)), targets]
    np.testing.assert_allclose(layer(dense(x, None), targets, None), expected, atol=2e-5)


def test_distinct_rows_give_the_product_of_the_joined_rows():
    embedding, dense = Embedding(6, 5), Dense(15, 19)
    initialize_parameters({**embedding.get_parameters(), **dense.get_parameters()}, 0)
    ids = np.random.default_rng(0).integers(6, size=(20, 3), dtype=np.int32)
    distinct, joined = embedding.lookup_unique(ids, None), embedding(ids, None)
    assert len(distinct.rows) <= 18
    np.testing.assert_allclose(dense(distinct, None), dense(joined, None), atol=1e-6)


def test_dropout_keeps_the_mean_and_draws_anew_each_time():
    x, tape = np.ones((300, 101), np.float32), Tape(np.random.default_rng(0))
    first, second = apply_dropout(x, 0.3, tape), apply_dropout(x, 0.3, tape)
    assert (first == 0).mean() == pytest.approx(0.3, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.09, abs=0.01)
    assert apply_dropout(x, 0.3, None) is x


def test_frozen_rows_get_no_gradient(summed_gradient):
    layer, tape = Embedding(3, 2), Tape(np.random.default_rng(0))
    layer.frozen = np.array([False, True, False])
    layer(np.array([2, 1, 2], np.int32), tape)
    tape.backward(np.ones((3, 2), np.float32))
    assert summed_gradient(tape, layer.table).tolist() == [[0, 0], [0, 0], [2, 2]]
