import numpy as np
import pytest

from w2v.gensim import KeyedVectors

TOPICS = [["cat", "dog", "horse", "cow"], ["red", "green", "blue", "pink"]]


@pytest.fixture(scope="session")
def sentences():
    random = np.random.default_rng(0)
    return [random.choice(TOPICS[line % 2], 6).tolist() for line in range(300)]


@pytest.fixture
def small():
    return {"vector_size": 8, "min_count": 1, "sample": 0, "workers": 1}


@pytest.fixture
def kv():
    vectors = KeyedVectors(2)
    vectors.add_vectors(["east", "near", "north", "west"], [[2, 0], [3, 1], [0, 1], [-1, 0]])
    return vectors
