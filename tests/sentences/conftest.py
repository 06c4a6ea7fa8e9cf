import numpy as np
import pytest


@pytest.fixture(scope="session")
def stories():
    """Documents that dwell on one of 8 topics for 6 sentences. Word `t3w5` belongs to topic 3.

    A sentence has one topic word among fillers, so only its neighbours show which go together.
    """
    random = np.random.default_rng(5)
    sentences = []
    for _ in range(60):
        for topic in random.integers(8, size=20):
            for word in random.integers(6, size=6):
                fillers = [f"filler{k}" for k in random.integers(5, size=3)]
                sentences.append([f"t{topic}w{word}", *fillers])
        sentences.append([])
    return sentences
