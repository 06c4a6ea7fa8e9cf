from dataclasses import replace

import numpy as np
import pytest

from w2v.word2vec import model, plan

TOPICS, WORDS_PER_TOPIC = 25, 60


@pytest.fixture(scope="session")
def topics(tmp_path_factory):
    """200,000 words in lines that each keep to one topic. Word `t3w7` belongs to topic 3."""
    random = np.random.default_rng(0)
    probabilities = 1 / np.arange(3, WORDS_PER_TOPIC + 3)
    words = random.choice(WORDS_PER_TOPIC, (20_000, 10), p=probabilities / probabilities.sum())
    path = tmp_path_factory.mktemp("topics") / "topics.txt"
    lines = zip(random.integers(TOPICS, size=len(words)), words, strict=True)
    path.write_text("".join(" ".join(f"t{t}w{w}" for w in line) + "\n" for t, line in lines))
    return path


@pytest.fixture
def plan_for_text(monkeypatch):
    """Call it to give any corpus the plan of a large text, with these fields replaced."""

    def patch_plan(**changes):
        def make_plan(settings, corpus, cores):
            tokens = dict.fromkeys(["tokens", "vocabulary_tokens"], 16_000_000)
            text = replace(corpus, perplexity=5000, evenness=0.02, **tokens)
            return replace(plan.make_plan(settings, text, cores), **changes)

        monkeypatch.setattr(model, "make_plan", make_plan)

    return patch_plan


@pytest.fixture(scope="session")
def purity():
    def measure_topic_purity(vectors):
        words = [word for word in vectors if word.startswith("t")][::7]
        nearest = [vectors.nearest(word, top=1)[0].word for word in words]
        return np.mean(
            [a.split("w")[0] == b.split("w")[0] for a, b in zip(words, nearest, strict=True)]
        )

    return measure_topic_purity
