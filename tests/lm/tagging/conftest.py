import numpy as np
import pytest

from w2v import TaggedSentence, WordVectors, train_tagger

# The last six of each kind are in the vectors and never in the training set.
FOODS = [f"{a}{b}" for a in "bcdf" for b in ("ola", "ume", "ik", "arn")]
OPINIONS = [f"{a}{b}" for a in "ghjk" for b in ("ola", "ume", "ik", "arn")]
OTHERS = [f"{a}{b}" for a in "lmnp" for b in ("ola", "ume", "ik", "arn")]


def make_sentences(count, seed, words=slice(-6)):
    """Only a word's vector identifies its kind. `very` joins the opinion after it, if any."""
    rng, sentences = np.random.default_rng(seed), []
    for _ in range(count):
        tokens, tags = [], []
        for kind in rng.integers(5, size=rng.integers(1, 7)).tolist():
            tokens += ["very"] * (kind > 2) + [str(rng.choice(POOLS[kind][words]))]
            tags += PHRASES[kind]
        sentences.append(TaggedSentence(tokens, tags))
    return sentences


POOLS = [FOODS, OPINIONS, OTHERS, OPINIONS, OTHERS]
PHRASES = [["B-FOOD"], ["B-OPINION"], ["O"], ["B-OPINION", "I-OPINION"], ["O", "O"]]


@pytest.fixture(scope="session")
def sentences():
    return make_sentences(150, seed=1)


@pytest.fixture(scope="session")
def unseen():
    return make_sentences(40, seed=2, words=slice(-6, None))


@pytest.fixture(scope="session")
def vectors():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(3, 12)).repeat(16, axis=0) + 0.2 * rng.normal(size=(48, 12))
    return WordVectors(FOODS + OPINIONS + OTHERS, rows)


@pytest.fixture(scope="session")
def tagger(sentences, vectors):
    return train_tagger(
        sentences, vectors=vectors, hidden=12, layers=1, iter=15, batch=50, alpha=0.02, dropout=0.1
    )
