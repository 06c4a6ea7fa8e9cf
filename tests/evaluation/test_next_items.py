import json
import math
from collections import Counter
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pytest

from w2v import W2VError, WordVectors, evaluate_next
from w2v.items.recommender import Recommender

# From a, the order is b, c, d. `</s>` would come before them all.
VECTORS = "</s> 1 0.01\na 1 0\nb 1 0.2\nc 1 1\nd -1 0\n"


def compute_reference_scores(vectors, sessions, top):
    counts = Counter(item for items in sessions for item in items[:-1])
    first_seen = dict.fromkeys(item for items in sessions for item in items)
    popular = sorted(filter(counts.get, first_seen), key=lambda item: -counts[item])
    endings = [(items[:-1], items[-1]) for items in sessions if len(set(items[-2:])) == 2]

    def compute_scores(recommend):
        lists = [(recommend(history)[:top], answer) for history, answer in endings]
        ranks = [items.index(answer) + 1 for items, answer in lists if answer in items]
        gain = sum(1 / math.log2(1 + rank) for rank in ranks)
        return 100 * len(ranks) / len(endings), gain / len(endings)

    def find_nearest(history):
        query = history[-1]
        others = [item for item in vectors if item != query and query in vectors]
        return sorted(others, key=lambda item: -vectors.similarity(query, item))

    scored = sum(history[-1] in vectors and answer in vectors for history, answer in endings)
    baseline = compute_scores(lambda history: [item for item in popular if item != history[-1]])
    pairs, recommender = Counter(), Recommender(vectors)
    for items in sessions:
        for start, stop in combinations(range(len(items) - 1), 2):
            if stop - start <= 7 and items[start] != items[stop]:
                pairs[items[start], items[stop]] += 1 / (stop - start)
                pairs[items[stop], items[start]] += 0.5 / (stop - start)

    def rank_by_counts(history):
        def compute_score(item):
            return sum(pairs[old, item] / 2**age for age, old in enumerate(history[::-1]))

        others = [item for item in popular if item != history[-1] and compute_score(item)]
        return sorted(others, key=lambda item: -round(compute_score(item), 9))

    def recommend(history):
        return [item for item, _ in recommender.recommend(history, top).results]

    return [
        *(*compute_scores(find_nearest), scored, len(endings), top, *baseline),
        *(*compute_scores(recommend), *compute_scores(rank_by_counts)),
    ]


@pytest.mark.parametrize("top", [1, 5, 10**12])
def test_the_scores_are_those_of_the_definition(monkeypatch, top):
    monkeypatch.setattr("w2v.corpus.encoded.BLOCK_IDS", 7)
    monkeypatch.setattr("w2v.vectors.search.index.MAX_BATCH_QUERIES", 16)
    random = np.random.default_rng(0)
    sessions = [list(map(str, random.geometric(0.1, random.integers(6)))) for _ in range(150)]
    vectors = WordVectors(list(map(str, range(20))), random.normal(size=(20, 4)))
    scores = evaluate_next(vectors, sessions, top)
    assert 0 < scores.scored < scores.total < len(sessions)
    assert list(asdict(scores).values()) == pytest.approx(
        compute_reference_scores(vectors, sessions, top)
    )


def test_the_baseline_does_not_count_the_answers():
    vectors = WordVectors(["a"], np.ones((1, 2)))
    scores = evaluate_next(vectors, [["a", "new"], ["b", "new"], ["c", "new"]])
    assert (scores.popular_hit_rate, scores.hit_rate, scores.scored, scores.total) == (0, 0, 0, 3)


def test_vectors_of_normalised_text_read_the_sessions_so():
    vectors = WordVectors(["a", "b"], np.eye(2), normalize=True)
    scores = evaluate_next(vectors, [["A", "B!"], ["a", "A"]])
    assert (scores.hit_rate, scores.total) == (100, 1)


@pytest.mark.parametrize("items", [[2, 0, 1], ["oat milk", "green tea", "rye bread"]])
def test_items_may_be_integers_or_hold_spaces(items):
    vectors = WordVectors(items, [[1, 0], [1, 0.1], [0, 1]])
    first, second, third = items
    scores = evaluate_next(vectors, [[first, second], [second, first], [first, third]], top=1)
    assert (scores.hit_rate, scores.scored) == (pytest.approx(200 / 3), 3)


def test_the_sessions_may_be_a_field(w2v, tmp_path):
    (tmp_path / "v").write_text(VECTORS)
    (tmp_path / "s.jsonl").write_text('{"cart": ["a", "b"]}\n{"cart": ["a", "d"]}\n')
    report = w2v("eval-next", "v", "s.jsonl", "-field", "cart", "-top", 1).stdout
    assert report.startswith("Hit rate at 1: 50.00 %")


def test_sessions_with_commas_are_refused(tmp_path):
    (tmp_path / "s").write_text("a,b\nb,a\n")
    with pytest.raises(W2VError, match=r"s: no line ends in two different items.* spaces"):
        evaluate_next(WordVectors(["a", "b"], np.eye(2)), tmp_path / "s")


def test_the_command(w2v, tmp_path):
    (tmp_path / "v").write_text(VECTORS)
    sessions = "d a b\r\n\r\nd\ta c \r\na d\r\nb b\r\nb\r\nnew a"
    assert w2v("eval-next", "v", "-", "-top", 2, input=sessions).stdout == (
        "Hit rate at 2: 50.00 %  (most popular items: 75.00 %)\n"
        "NDCG at 2: 0.4077  (most popular items: 0.6577)\n"
        "Coverage: 75.00 %  (3 / 4 sessions)\n"
        "Recommender's hit rate: 75.00 %  (co-occurrence counts: 25.00 %)\n"
        "Recommender's NDCG: 0.6577  (co-occurrence counts: 0.2500)\n"
    )
    report = json.loads(w2v("eval-next", "v", "-", "-format", "json", input=sessions).stdout)
    assert [report[key] for key in ("hit_rate", "scored", "total", "top")] == [75, 3, 4, 10]
