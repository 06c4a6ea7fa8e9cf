from itertools import product

import numpy as np

from w2v import WordVectors

GROUPS = [["apple", "banana", "orange"], ["dog", "cat", "monkey"]]


def test_the_tutorial_separates_fruit_from_animals(run_examples, tmp_path):
    run_examples("docs/tutorial.md")
    for model in ("cbow", "skip-gram"):
        vectors = WordVectors.load(tmp_path / f"{model}.txt")
        within, between = [], []
        for one, other in product(GROUPS, GROUPS):
            distances = [np.linalg.norm(vectors[a] - vectors[b]) for a, b in product(one, other)]
            (within if one is other else between).extend(distances)
        assert max(within) < min(between)
        assert (tmp_path / f"{model}.png").stat().st_size
