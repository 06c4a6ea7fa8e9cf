import numpy as np
import pytest
from numpy.testing import assert_allclose

from w2v import CorpusSettings, TrainSettings, Word2Vec
from w2v.training.config import resolve_config
from w2v.training.mpi.exchange import plan_rounds
from w2v.training.mpi.rows import RankCache
from w2v.training.row_cache import HogwildCache
from w2v.training.schedule import HotRows
from w2v.word2vec.objective import WordObjective

SIZE = ACCUMULATOR = 16
ROW, FIRST = np.array([1], np.int32), np.array([0])
PRECISION = 2**-8


def create_rank(settings, damping=1, rate_multiplier=1):
    config = resolve_config([["a", "b"]] * 9, settings, CorpusSettings())
    with config.corpus.encoded:
        model = Word2Vec.create(config)
        objective = WordObjective(model, config.corpus)
    matrix = model.weights.matrix
    matrix[1, ACCUMULATOR:][:1] = 2
    worker = objective.create_worker(HogwildCache(matrix, HotRows.create_empty(len(matrix))), 100)
    dampings = np.full(len(matrix), damping, np.float32)
    return matrix, RankCache(matrix, worker, dampings, rate_multiplier)


def test_adagrad_changes_merge_at_the_pace_of_the_joint_accumulator():
    matrix, cache = create_rank(TrainSettings(size=SIZE, optimizer="adagrad", sample=0))

    # Each rank takes one step, along an axis of its own.
    gradients, squares = np.eye(SIZE)[[3, 7]] * [[4], [8]], [1, 4]
    merged, is_written = np.zeros((1, matrix.shape[1]), np.uint16), np.zeros(1, np.uint8)
    base = matrix[1].copy()
    for gradient, square in zip(gradients, squares, strict=True):
        matrix[1] = base
        matrix[1, ACCUMULATOR] += square
        matrix[1, :SIZE] += gradient / np.sqrt(2 + square)
        cache.pack_changes(ROW, sent := np.zeros_like(merged))
        cache.merge_changes(ROW, sent, FIRST, merged, is_written)
    cache.apply_merged(sent, ROW, merged, FIRST)
    assert matrix[1, ACCUMULATOR] == 7
    change = matrix[1, :SIZE] - base[:SIZE]
    assert_allclose(change, gradients.sum(0) / np.sqrt(7), rtol=2 * PRECISION)


@pytest.mark.parametrize(
    ("axes", "expected"), [([3], {3: 4}), ([3, 7], {3: 4, 7: 4}), ([3, 3], {3: 6})]
)
def test_a_merge_undoes_the_rate_multiplier_and_applies_equal_changes_once(axes, expected):
    sync_schedule = plan_rounds(np.array([0.1]), 10**7, 5, 2, 0.05)
    settings = TrainSettings(size=SIZE, sample=0)
    matrix, cache = create_rank(settings, sync_schedule.damping[0], sync_schedule.rate_multiplier)
    merged, is_written = np.zeros((1, SIZE), np.uint16), np.zeros(1, np.uint8)
    base = matrix[1].copy()
    for axis in axes:
        matrix[1] = base + 6 * np.eye(SIZE)[axis]
        cache.pack_changes(ROW, sent := np.zeros_like(merged))
        cache.merge_changes(ROW, sent, FIRST, merged, is_written)
    cache.apply_merged(sent, ROW, merged, FIRST)
    assert_allclose(matrix[1] - base, [expected.get(axis, 0) for axis in range(SIZE)], atol=1e-5)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e6])
def test_a_change_of_any_size_travels_in_16_bits_and_leaves_nothing_to_send(scale):
    matrix, cache = create_rank(TrainSettings(size=SIZE, sample=0))
    base, change = matrix[1].copy(), np.random.default_rng(0).normal(0, scale, SIZE)
    matrix[1] += change
    cache.pack_changes(ROW, sent := np.zeros((1, SIZE), np.uint16))
    cache.apply_merged(sent, ROW, sent, FIRST)
    assert_allclose(matrix[1] - base, change, rtol=PRECISION, atol=1e-8)
    cache.find_changed(ROW, changed := np.ones(1, np.uint8))
    assert not changed[0]
