"""The samplers and the Huffman tree."""

import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from w2v import Vocabulary, train_model
from w2v.training.negatives import Negatives, compute_negative_weights
from w2v.training.sampling import build_alias_table, compute_keep_probabilities, fill_uniform
from w2v.training.weights import Weights
from w2v.word2vec.huffman import HuffmanTree

counts_of_words = st.lists(st.integers(1, 10**12), min_size=2, max_size=60).map(np.array)


def list_paths(tree):
    spans = zip(tree.starts[:-1], tree.starts[1:], strict=True)
    return [
        list(zip(tree.nodes[a:b].tolist(), tree.labels[a:b].tolist(), strict=True))
        for a, b in spans
    ]


def assert_is_a_distribution(tree):
    probability = np.random.default_rng(0).random(len(tree.inner_links))
    leaves = [
        np.prod([probability[n] if y else 1 - probability[n] for n, y in path])
        for path in list_paths(tree)
    ]
    assert sum(leaves) == pytest.approx(1)


@given(counts_of_words)
def test_an_alias_table_holds_exactly_its_probabilities(counts):
    probabilities = counts / counts.sum()
    cuts, aliases = build_alias_table(probabilities).T
    own = cuts / 2**32
    actual = own + np.bincount(aliases, 1 - own, len(counts))
    assert_allclose(actual / len(counts), probabilities, atol=1e-8)


@pytest.mark.parametrize("exponent", [0, 0.75, -0.5])
def test_negatives_follow_the_chosen_power_of_the_counts(exponent):
    counts = np.array([900, 90, 10])
    expected = counts**exponent / (counts**exponent).sum()
    negatives = Negatives(compute_negative_weights(np.append(5000, counts), exponent), 5, 40, 1)
    assert_allclose(negatives.probabilities, [0, *expected])

    # With inputs all alike and a tiny rate, the row of a word outside the text counts its draws.
    def initialize_equal(model):
        model.weights["input"][:] = 1

    model = train_model(
        [["x"] * 10] * 40_000,
        vocabulary=Vocabulary(["</s>", "a", "b", "c", "x"], np.array([0, *counts, 10])),
        before_training=initialize_equal,
        **{"size": 1, "alpha": 1e-9, "sample": 0, "iter": 1, "ns_exponent": exponent},
    )
    drawn = model.weights["context"][:4, 0]
    assert_allclose(drawn / drawn.sum(), [0, *expected], rtol=0.05)


def test_subsampling_keeps_the_classic_share():
    counts = np.array([0, 900, 98, 2])
    assert_allclose(compute_keep_probabilities(counts, 0.009), [1, 0.11, 0.39488, 1], rtol=1e-4)
    assert (compute_keep_probabilities(counts, 0) == 1).all()


def test_starting_values_are_uniform_and_never_repeat():
    rows = np.zeros((2048, 144), np.float32)
    fill_uniform(rows[:, :128], 0.5, 1)
    assert not rows[:, 128:].any()
    assert len(np.unique(rows, axis=0)) == len(rows)
    assert_allclose(np.quantile(rows[:, :128], [0, 0.25, 1]), [-0.5, -0.25, 0.5], atol=0.005)


@given(counts_of_words)
def test_the_tree_has_the_shortest_codes(counts):
    tree, heap, cost = HuffmanTree.from_counts(counts), sorted(counts.tolist()), 0
    while len(heap) > 1:
        heapq.heappush(heap, joined := heapq.heappop(heap) + heapq.heappop(heap))
        cost += joined
    assert np.diff(tree.starts) @ counts == cost
    below = np.bincount(tree.nodes, np.repeat(counts, np.diff(tree.starts)))
    assert_allclose(tree.sum_subtrees(counts.astype(float)), below)
    assert_is_a_distribution(tree)


def test_codes_may_be_longer_than_64_bits():
    counts = [1, 1]
    while len(counts) < 75:
        counts.append(counts[-1] + counts[-2] + 1)
    assert HuffmanTree.from_counts(np.array(counts[::-1])).depth > 64


@pytest.mark.parametrize("new_words", [0, 1, 4])
def test_an_extended_tree_keeps_the_old_paths(new_words):
    old = HuffmanTree.from_counts(np.array([3, 9, 5, 2, 2]))
    indices = np.random.default_rng(0).permutation(5 + new_words)[:5]
    tree = old.extend(np.arange(5 + new_words) + 1, indices)
    assert_is_a_distribution(tree)
    for index, path in zip(indices, list_paths(old), strict=True):
        assert list_paths(tree)[index][-len(path) :] == [(n + new_words, y) for n, y in path]


@pytest.mark.parametrize(("size", "stride"), [(1, 16), (128, 128), (250, 272), (1024, 1040)])
def test_rows_are_whole_lines_that_spread_over_the_cache(size, stride):
    assert Weights(size, {"input": 3}).matrix.shape == (3, stride)
