"""Blocks sample windows and negatives in their own way, but take the classic step on average."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from w2v import WordVectors, count_words, train_model
from w2v.training import trainer
from w2v.training.schedule import Schedule
from w2v.word2vec.settings import TrainSettings

LENGTHS, REPEATS = [2, 23, 1, 5, 3, 9], 12_000
# Each word occurs once, so its step shows the weight of its position in the line.
LINES = [[f"w{line}_{k}" for k in range(length)] for line, length in enumerate(LENGTHS)]


def compute_classic_steps(settings, lines, inputs, contexts):
    """The expected change of both tables in one pass over the lines, at a rate of 1."""
    input_steps, context_steps = np.zeros_like(inputs), np.zeros_like(contexts)
    negatives = np.r_[0, np.full(len(inputs) - 1, settings.negative / (len(inputs) - 1))]
    offset = 0 if settings.cbow else np.log(settings.negative) + 1
    radii = [settings.window] if settings.fixed_window else range(1, settings.window + 1)
    for line in lines:
        for (centre, target), radius in [(pair, r) for pair in enumerate(line) for r in radii]:
            context = (
                line[max(centre - radius, 0) : centre] + line[centre + 1 : centre + 1 + radius]
            )
            for words in [context] if settings.cbow else [[word] for word in context]:
                hidden = inputs[words].mean(axis=0)
                probabilities = 1 / (1 + np.exp(offset - contexts @ hidden))
                steps = -negatives * probabilities
                steps[target] += 1 - probabilities[target]
                input_steps[words] += steps @ contexts / len(radii)
                context_steps += np.outer(steps, hidden) / len(radii)
    return input_steps, context_steps


WINDOWS = [{}, {"window": 1}, {"window": 9, "negative": 2}, {"window": 25}]
CASES = [*product([True, False], WINDOWS, [{}]), (True, {"fixed_window": True}, {})]
CASES += [(True, {}, {"batch_negatives": 3, "pooled_negatives": count}) for count in (0, 2)]
CASES += [(False, {}, {"input_fraction": 1})]


@pytest.mark.parametrize(("cbow", "flags", "changes"), CASES, ids=str)
def test_blocks_take_the_classic_step_on_average(monkeypatch, plan_for_text, cbow, flags, changes):
    plan_for_text(negative_clip=100, negative_reuse=1, **changes)
    monkeypatch.setattr(trainer, "MIN_RATE_FRACTION", 1)
    # Other targets stand for all words, if each word is a target and the lines are in no order.
    text = [line for line in LINES if line[1:]] if changes else LINES
    order = np.random.default_rng(0).permutation(len(text) * REPEATS) % len(text)
    corpus = [text[index] for index in order] if changes else text * REPEATS
    vocabulary, flags = count_words(text * 5), {"cbow": cbow, "size": 8, "sample": 0} | flags
    before = np.random.default_rng(0).normal(0, 0.4, (2, len(vocabulary), 8)).astype(np.float32)
    lines = [[vocabulary.words.index(word) for word in line] for line in LINES if line[1:]]
    settings = TrainSettings(**flags)

    def start(model):
        model.weights["input"][:], model.weights["context"][:] = before

    # Small enough to keep the gradient constant, and large enough to survive rounding.
    displacement = 0.06 / np.abs(compute_classic_steps(settings, lines, *before)).max()
    flags |= {"alpha": displacement / REPEATS, "iter": 1, "seed": 1}
    model = train_model(corpus, vocabulary=vocabulary, before_training=start, **flags)
    assert model.plan.step == "blocks"
    after = np.array([model.weights["input"], model.weights["context"]])
    halfway = compute_classic_steps(settings, lines, *(before + after) / 2)
    # All words are equally frequent, so each is an input with the same probability.
    displacement *= model.plan.input_fraction * model.plan.step_scale
    for actual, steps in zip((after - before) / displacement, halfway, strict=True):
        assert_allclose(actual, steps, atol=0.06 * np.abs(steps).max())
        assert (actual * steps).sum() / (steps * steps).sum() == pytest.approx(1, abs=0.015)


@pytest.mark.parametrize("algorithm", ["fast", "classic"])
@pytest.mark.parametrize("cbow", [True, False])
@pytest.mark.parametrize(
    "flags", [{"window": 1, "negative": 1}, {"window": 2**31 - 1, "negative": 30}], ids=str
)
def test_short_and_empty_chunks_repeat_and_spare_frozen_words(
    plan_for_text, algorithm, cbow, flags
):
    flags = flags | {"algorithm": algorithm}
    options = WordVectors(LINES[1][::2], np.random.default_rng(0).normal(0, 0.1, (12, 8)))
    unique_words = [LINES[2]] * 120
    text = [line for count in range(7) for line in LINES[:count] + unique_words] * 5

    def train_weights(threads):
        schedule = Schedule(3, threads, True, segment_tokens=50, segments_per_chunk=1)
        plan_for_text(schedule=schedule)
        model = train_model(text, init=options, freeze=True, cbow=cbow, sample=0, decay=5, **flags)
        assert np.array_equal(model.vectors()[options.words], options.vectors)
        assert model.weights["context"].any()
        return model.weights.matrix.tobytes()

    assert train_weights(threads=1) == train_weights(threads=3)
