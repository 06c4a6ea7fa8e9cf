"""The compiled counts, features and ranking, against their definitions in NumPy."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from w2v import WordVectors
from w2v.items.cooccurrences import Cooccurrences
from w2v.items.ranker import DEFAULT_WEIGHTS, L2_PENALTY, Ranker, fit_softmax
from w2v.items.sessions import Sessions, compute_sketch, count_shared_sessions

ITEM_COUNT = 90


@pytest.fixture(scope="module")
def sessions():
    random = np.random.default_rng(0)
    lengths = [*random.integers(1, 12, 60), 70]
    return [random.integers(ITEM_COUNT - 2, size=length).tolist() for length in lengths]


def count_sessions(sessions, base=None, **options):
    batches = [Sessions.from_lists(part) for part in (sessions[:9], [[]], sessions[9:])]
    base = base or Cooccurrences.create_empty(ITEM_COUNT)
    return base.add_sessions(lambda: batches, **options)


def compute_dense_counts(sessions):
    forward = np.zeros((ITEM_COUNT, ITEM_COUNT))
    for items in sessions:
        for index, item in enumerate(items):
            for distance, later in enumerate(items[index + 1 : index + 8], 1):
                forward[item, later] += (item != later) / distance
    return np.stack([forward, forward.T], axis=2)


def to_dense(table):
    size = len(table.item_counts)
    dense = np.zeros((size, size, 2))
    dense[np.arange(size).repeat(np.diff(table.offsets)), table.neighbors] = table.counts
    return dense


@pytest.mark.parametrize("pass_windows", [1, 50, 10**6])
def test_counts_are_exact_in_any_number_of_passes(monkeypatch, sessions, pass_windows):
    monkeypatch.setattr("w2v.items.cooccurrences.MIN_PASS_WINDOWS", pass_windows)
    monkeypatch.setattr("w2v.items.cooccurrences.PASS_WINDOWS_PER_ITEM", 0)
    table = count_sessions(sessions[30:], base=count_sessions(sessions[:30]))
    np.testing.assert_allclose(to_dense(table), compute_dense_counts(sessions), 1e-6)
    expected = [
        [
            sum(items.count(item) for items in sessions),
            sum(items.count(item) - (item in items) for items in sessions),
            sum(items[-1] == item for items in sessions),
            sum(items[-2:-1] == [item] for items in sessions),
        ]
        for item in range(ITEM_COUNT)
    ]
    assert table.item_counts.tolist() == expected


def test_each_item_keeps_its_strongest_neighbors(sessions):
    kept = to_dense(count_sessions(sessions, max_neighbors=3)) @ [1, 0.5]
    expected = np.sort(compute_dense_counts(sessions) @ [1, 0.5])
    expected[:, :-3] = 0
    np.testing.assert_allclose(np.sort(kept), expected, 1e-6)


def test_resizing_drops_or_appends_items(sessions):
    table = count_sessions(sessions)
    np.testing.assert_array_equal(to_dense(table.resize(20)), to_dense(table)[:20, :20])
    np.testing.assert_array_equal(to_dense(table.resize(99))[:90, :90], to_dense(table))


def compute_reference_features(matrix, table, items):
    units, pairs = matrix / np.linalg.norm(matrix, axis=1, keepdims=True), to_dense(table)
    counts, repeats, last, second_last = table.item_counts.T
    recent, ages = items[::-1][:50], np.arange(min(len(items), 50))
    decays = np.array([ages == 0, 0.5**ages, 0.9**ages / np.sum(0.9**ages)])
    ratios = pairs.sum(axis=2) / np.sqrt(np.outer(counts + 1, counts + 1))
    seen_counts = np.bincount(items, minlength=ITEM_COUNT)
    columns = [
        *decays @ units[recent] @ units.T,
        *(np.log1p(counts), np.log1p(counts) ** 2 / 10),
        *(np.log1p(last), np.log1p(last + second_last)),
        *decays @ np.log1p(pairs[recent, :, 0]),
        *decays @ np.log1p(pairs[recent, :, 1]),
        *np.sqrt(decays @ ratios[recent]),
        *(seen_counts > 0, np.log1p(seen_counts)),
        np.bincount(items[::-1], 1 / np.arange(1, len(items) + 1), ITEM_COUNT),
        (seen_counts > 0) * np.log((repeats + 0.5) / (counts + 5)),
    ]
    return np.transpose(columns)


@pytest.mark.parametrize(("top", "exclude_seen"), [(1, False), (7, True), (ITEM_COUNT, False)])
def test_the_ranking_is_exact_for_any_weights(monkeypatch, sessions, top, exclude_seen):
    monkeypatch.setattr("w2v.items.ranker.BATCH_SESSIONS", 16)
    monkeypatch.setattr("w2v.items.ranker.BLOCK_VALUES", 16 * 40)
    random = np.random.default_rng(top)
    matrix, table = random.normal(size=(ITEM_COUNT, 5)), count_sessions(sessions, max_neighbors=6)
    weights = random.normal(size=len(DEFAULT_WEIGHTS)).astype(np.float32)
    ranker = Ranker(WordVectors(list(range(ITEM_COUNT)), matrix), table, weights)
    batch, is_allowed = Sessions.from_lists(sessions), random.random(ITEM_COUNT) < 0.8
    features = np.array([compute_reference_features(matrix, table, items) for items in sessions])
    all_items = np.tile(np.arange(ITEM_COUNT, dtype=np.int32), (len(sessions), 1))
    np.testing.assert_allclose(ranker.compute_features(batch, all_items), features, atol=1e-5)
    expected = np.where(is_allowed, features @ weights, -np.inf)
    for scores, items in zip(expected, sessions, strict=True):
        scores[items if exclude_seen else items[-1]] = -np.inf
    rows, scores = ranker.rank_items(batch, top, is_allowed, exclude_seen)
    np.testing.assert_allclose(scores, -np.sort(-expected)[:, :top], atol=1e-4)
    assert (rows == np.where(np.isfinite(scores), np.argsort(-expected)[:, :top], -1)).all()
    # Answers just inside and outside the results, for which the search may end early.
    answer_ranks = random.integers(0, min(2 * top + 5, ITEM_COUNT), len(sessions))
    answers = np.argsort(-expected)[np.arange(len(sessions)), answer_ranks].astype(np.int32)
    partial_rows = ranker.rank_items(batch, top, is_allowed, exclude_seen, answers).rows
    assert ((partial_rows == answers[:, None]) == (rows == answers[:, None])).all()
    assert (partial_rows != rows).any() == (top < ITEM_COUNT)


def test_newtons_method_finds_the_minimum_of_the_loss():
    random = np.random.default_rng(0)
    features = random.normal(size=(80, 6, len(DEFAULT_WEIGHTS))).astype(np.float32)
    is_answer = np.eye(6, dtype=bool)[np.argmax(features[..., 0] - features[..., 1], axis=1)]

    def compute_loss(weights):
        penalty = L2_PENALTY / 2 * np.sum((weights - DEFAULT_WEIGHTS) ** 2)
        return penalty - log_softmax(features @ weights, axis=1)[is_answer].sum()

    expected = minimize(compute_loss, np.zeros(len(DEFAULT_WEIGHTS))).x
    np.testing.assert_allclose(fit_softmax(features, is_answer), expected, atol=0.01)


def test_a_sketch_recognizes_a_subset_in_any_order(monkeypatch, sessions):
    monkeypatch.setattr("w2v.items.sessions.SKETCH_SIZE", 30)

    def build_sketch(part):
        return compute_sketch([Sessions.from_lists(part[:5]), Sessions.from_lists(part[5:])])

    whole = build_sketch(sessions)
    match_count, compared_count = count_shared_sessions(build_sketch(sessions[::-2]), whole)
    assert whole.shape == (2, 30)
    assert 5 < match_count == compared_count < 25
    assert not count_shared_sessions(build_sketch([items[::-1] for items in sessions]), whole)[0]
