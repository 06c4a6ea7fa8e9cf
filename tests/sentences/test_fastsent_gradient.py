"""Four sentences through the real trainer, against the loss written out in double precision."""

import numpy as np

from w2v import CorpusSettings, SentenceSettings, Vocabulary
from w2v.sentences.fastsent import FastSentObjective
from w2v.training.config import resolve_config
from w2v.training.trainer import Trainer


def test_small_steps_follow_the_gradient():
    corpus = [["a", "b"], ["c"], ["d", "e", "d"], [], ["f"]]
    # Nearly all the noise is one word that the text lacks.
    vocabulary = Vocabulary(["</s>", "noise", *"abcdef"], np.array([1, 10**15, *[1] * 6]))
    rate = 1e-3
    settings = SentenceSettings(
        model="fastsent", iter=1, alpha=rate, min_count=1, size=20, sample=0
    )
    config = resolve_config(corpus, settings, CorpusSettings(), vocabulary=vocabulary)
    with config.corpus.encoded as encoded:
        objective = FastSentObjective(config, None)
        objective.weights["context"][:] = np.random.default_rng(3).normal(size=(8, 20)) / 3
        before = objective.weights.matrix[:, :20].astype(np.float64)
        Trainer(objective, encoded, settings).run()

    def compute_loss(weights):
        first, second, third = ([config.vocabulary.words.index(w) for w in s] for s in corpus[:3])
        total = 0.0
        # The rate falls by a quarter with each of the four sentences.
        for rate_factor, targets, inputs in [
            (1, first, [second]),
            (0.75, second, [first, third]),
            (0.5, third, [second]),
        ]:
            for words in inputs:
                scores = weights[8:] @ weights[words].mean(axis=0)
                noise = 5 * len(targets) * np.logaddexp(0, scores[1])
                total += rate_factor * (np.logaddexp(0, -scores[targets]).sum() + noise)
        return total

    gradient = np.zeros_like(before)
    for index in np.ndindex(before.shape):
        delta = np.zeros_like(before)
        delta[index] = 1e-6
        gradient[index] = (compute_loss(before + delta) - compute_loss(before - delta)) / 2e-6
    # A word takes the whole step of its mean, or a third in the sentence with 2/3 of a repeat.
    for words, factor in zip(corpus[:3], [2, 1, 3 / 3], strict=True):
        gradient[[config.vocabulary.words.index(word) for word in set(words)]] *= factor
    step = (before - objective.weights.matrix[:, :20]) / rate
    np.testing.assert_allclose(step, gradient, atol=0.02 * np.abs(gradient).max())
