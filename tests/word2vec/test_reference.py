"""Whole runs of the compiled steps against reference.py, which is given the same random draws."""

import logging

import numpy as np
import pytest
from numpy.testing import assert_allclose

from w2v import Vocabulary, Word2Vec, train_model
from w2v.runtime.kernel import list_supported_kernels
from w2v.training.weights import pad_to_cache_lines
from w2v.word2vec.reference import Draws, Reference

# Words repeat within windows, no word's id is its position, and a negative is often the target.
LINES = """kiwi plum fig plum pear fig lime plum date kiwi fig
alone
fig pear
lime kiwi date plum plum pear
date fig
pear lime fig kiwi kiwi date plum lime pear fig date plum fig lime kiwi pear date plum lime
plum kiwi"""
TEXT = [line.split() for line in LINES.splitlines()]
COUNTS = {"</s>": 4, "plum": 9, "fig": 7, "kiwi": 4, "pear": 3, "lime": 2, "date": 2, "alone": 1}
IDS = [[list(COUNTS).index(word) for word in line] for line in TEXT]
TRAINED_WORD_COUNT = sum(len(line) for line in TEXT if line[1:])
SIZE, SEED = 21, 3


def get_random(state, calls):
    """The generator of training/sampling.pxd."""
    state = (state + (calls + 1) * 0xA0761D6478BD642F) % 2**64
    high, low = divmod(state * (state ^ 0xE7037ED1A0B428DB), 2**64)
    return high ^ low


def derive_seed(seed, index):
    return get_random(get_random(seed, 0) ^ index, 0)


EPOCH = derive_seed(SEED, 1)


class WorkersDraws(Draws):
    """What a worker draws for a run of one chunk."""

    def __init__(self, model, epoch=EPOCH):
        super().__init__(model, SEED)
        chunk, negatives = derive_seed(epoch, 0), self.distribution
        # Subsampling draws one random number per token before the window sizes are drawn.
        tokens = sum(len(line) + 1 for line in TEXT)
        self.windows = (
            (derive_seed(chunk, 1), 0) if model.plan.starts_in_blocks else (chunk, tokens)
        )
        self.decay = ~derive_seed(chunk, 1) % 2**64
        self.inputs = derive_seed(derive_seed(chunk, 1), 0)
        self.list = derive_seed(chunk, 0)
        listed = int((TRAINED_WORD_COUNT + 8) * negatives.refresh_rate) + negatives.pool
        self.pool = derive_seed(self.list + listed * 0xA0761D6478BD642F, 0)

    def draw_negative(self, index):
        high, low = divmod(get_random(self.list, index), 2**32)
        column = high * len(COUNTS) >> 32
        cut, alias = self.distribution.table[column].tolist()
        return column if low < cut else alias

    def draw_window(self, position):
        seed, skipped = self.windows
        return get_random(seed, skipped + position) % 2**32 / 2**32

    def draw_pool(self, index):
        return get_random(self.pool, index) % 2**32 / 2**32

    def draw_decay(self, position):
        return get_random(self.decay, position) % 2**32 / 2**32

    def draw_input(self, position):
        return get_random(self.inputs, position) % 2**32 / 2**32

    def draw_tree_phase(self):
        return 1 + self.list % 2**32


def train_beside_reference(**settings):
    """The trained model, and a reference that still has its starting weights."""
    references = []

    def start(model):
        for table in model.weights.rows.keys() & {"context", "topics", "tree"}:
            rows = model.weights[table]
            rows[:] = np.random.default_rng(0).normal(0, 0.4, rows.shape)
        references.append(Reference(model, WorkersDraws(model)))

    fixed = {"size": SIZE, "sample": 0, "iter": 1, "min_count": 1, "seed": SEED, "init_range": 0.8}
    vocabulary = Vocabulary(list(COUNTS), np.array(list(COUNTS.values())))
    model = train_model(TEXT, vocabulary=vocabulary, before_training=start, **fixed | settings)
    return model, references[0]


SKIP_GRAM, CLASSIC = {"cbow": False}, {"algorithm": "classic"}
LOSSES = [{}, {"hs": True, "negative": 0}, {"hs": True}, {"softmax": True}]
WINDOW = {"step": "word"}
FULL_SAMPLING = {"least_negative_share": 1, "full_pair_weight": 0.5, "negative_reuse": 4}
BATCH = {"batch_negatives": 3, "pooled_negatives": 0, "negative_clip": 5}
ADAGRAD = {"optimizer": "adagrad", "window": 2, "negative": 1, "alpha": 0.1}
# The settings, and the fields that differ from the plan for a large text.
CASES = [
    *((CLASSIC | model | loss, {}) for model in ({}, SKIP_GRAM) for loss in LOSSES),
    (CLASSIC | SKIP_GRAM | {"fixed_window": True, "negative": 7}, {}),
    *((loss, changes) for loss in LOSSES for changes in ({}, WINDOW)),
    *((SKIP_GRAM | loss, WINDOW) for loss in LOSSES),
    (SKIP_GRAM, WINDOW | {"tile_inputs": 1, "negative_reuse": 1}),
    # The kernel takes more than 24 outputs in two turns, which the reference does not.
    (SKIP_GRAM | {"negative": 3}, {}),
    (SKIP_GRAM | {"negative": 3}, {"negative_clip": 0.1, "logit_offset": 0}),
    (SKIP_GRAM | {"negative": 1, "window": 12}, {}),
    (SKIP_GRAM | {"negative": 1}, FULL_SAMPLING),
    (SKIP_GRAM | {"negative": 1, "fixed_window": True}, {}),
    (SKIP_GRAM, {"highest_block_rate": 0.01}),
    (SKIP_GRAM | {"window": 1, "decay": 2}, {}),
    (SKIP_GRAM | {"decay": 2}, WINDOW),
    (SKIP_GRAM | {"negative": 3}, {"control_variate": False, "input_fraction": 1}),
    *((SKIP_GRAM | {"window": 1, "decay": 2}, {"input_fraction": x}) for x in (0.3, 1)),
    ({"window": 1}, {"negative_reuse": 2}),
    *((loss, BATCH) for loss in ({}, {"hs": True}, {"position_weights": True})),
    ({}, BATCH | {"pooled_negatives": 2, "negative_clip": 0.4, "negative_reuse": 1}),
    ({"window": 100_000}, {}),
    ({"fixed_window": True}, {}),
    ({"decay": 2}, {}),
    ({"decay": 2}, WINDOW),
    *(({"decay": 1}, step | {"least_decay": 0.05}) for step in ({}, WINDOW)),
    *(({"position_weights": True}, changes) for changes in ({}, WINDOW, {"position_interval": 1})),
    ({"position_weights": True, "window": 2} | LOSSES[1], {"position_interval": 2}),
    *(
        (model | loss, {"subsampled_levels": levels})
        for model in ({}, SKIP_GRAM)
        for loss in LOSSES[1:3]
        for levels in (1, 4)
    ),
    *((ADAGRAD | other, {}) for other in ({}, SKIP_GRAM, LOSSES[1], LOSSES[3])),
]


@pytest.mark.parametrize("kernel", list_supported_kernels())
@pytest.mark.parametrize(("settings", "changes"), CASES, ids=str)
def test_a_run_follows_the_reference(monkeypatch, plan_for_text, caplog, kernel, settings, changes):
    monkeypatch.setenv("W2V_KERNEL", kernel)
    plan_for_text(**changes)
    with caplog.at_level(logging.INFO, "w2v"):
        model, reference = train_beside_reference(**settings)
    reference.train(IDS)
    assert_allclose(model.weights.matrix[:, :SIZE], reference.rows, atol=2e-5)
    if model.settings.adagrad:
        assert_allclose(
            model.weights.matrix[:, pad_to_cache_lines(SIZE)], reference.accumulators, rtol=1e-3
        )
    reported = float(caplog.text.split("loss=")[1].split()[0])
    # The log divides by a whole number of predictions.
    assert reported == pytest.approx(reference.loss / round(reference.prediction_count), abs=1e-3)


@pytest.mark.parametrize("cbow", [False, True])
def test_the_cases_above_take_the_shortcuts_of_real_text(plan_for_text, cbow):
    plan_for_text()
    plan = train_beside_reference(cbow=cbow)[0].plan
    assert (plan.step, plan.negative_reuse) == ("blocks", 32)
    assert cbow or (plan.logit_offset and plan.negative_clip)


@pytest.mark.parametrize("settings", [{"position_weights": True}, {"hs": True}, SKIP_GRAM], ids=str)
def test_topics_are_a_skip_gram_on_the_same_inputs_after_each_chunk(plan_for_text, settings):
    plan_for_text()
    model, reference = train_beside_reference(topic_weight=0.5, negative=3, **settings)
    reference.train(IDS)
    topics = Word2Vec(model.vocabulary, model.settings.create_topic_settings())
    topics.plan = model.plan.topics
    topics.initialize_weights()
    second = Reference(topics, WorkersDraws(topics, derive_seed(EPOCH, 2**64 - 1)))
    shared = np.r_[model.weights.rows["input"], model.weights.rows["topics"]]
    second.rows = reference.rows[shared]
    second.train(IDS)
    assert not np.allclose(second.rows, reference.rows[shared], atol=1e-3)
    reference.rows[shared] = second.rows
    assert_allclose(model.weights.matrix[:, :SIZE], reference.rows, atol=2e-5)


def test_the_reference_learns_with_draws_of_its_own():
    model, _ = train_beside_reference(**CLASSIC | SKIP_GRAM)
    reference, losses = Reference(model, Draws(model, seed=1)), []
    for _ in range(5):
        reference.loss = reference.prediction_count = 0
        reference.train(IDS)
        losses.append(reference.loss / reference.prediction_count)
    assert losses[-1] < 0.9 * losses[0]


@pytest.mark.parametrize("cbow", [False, True])
def test_subwords_each_take_the_whole_change_of_their_word(cbow):
    model, reference = train_beside_reference(cbow=cbow, minn=4, maxn=5)
    ids, words = model.subword_ids, len(COUNTS)
    assert len(set(ids.rows)) == len(ids.rows)  # no n-gram is shared in this text
    before = reference.rows.copy()
    composed = compose_rows(model, before)
    reference.rows[:words] = composed
    reference.train(IDS)
    assert_allclose(model.vectors().vectors, reference.rows[:words], atol=1e-4)
    changes = model.weights.matrix[ids.rows, :SIZE] - before[ids.rows]
    expected = np.repeat(reference.rows[:words] - composed, ids.counts, axis=0)
    assert_allclose(changes, expected, atol=1e-4)


@pytest.mark.parametrize("cbow", [False, True])
def test_subwords_take_blocks_too(plan_for_text, cbow):
    plan_for_text(longest_sync_period=1)
    model, reference = train_beside_reference(cbow=cbow, minn=4, maxn=5, negative=1)
    assert model.plan.step == "blocks"
    reference.rows[: len(COUNTS)] = compose_rows(model, reference.rows)
    reference.train(IDS)
    assert_allclose(model.vectors().vectors, reference.rows[: len(COUNTS)], atol=1e-4)


def compose_rows(model, rows):
    ids = model.subword_ids
    return np.add.reduceat(rows[ids.rows], ids.starts[:-1]) / ids.counts[:, None]


@pytest.mark.parametrize("cbow", [False, True])
def test_a_deferred_word_merges_with_its_ngrams_when_its_turn_comes(plan_for_text, cbow):
    plan_for_text(sync_period_factor=100, longest_sync_period=2)
    model, reference = train_beside_reference(cbow=cbow, minn=1, maxn=1, negative=1)
    ids, words = model.subword_ids, len(COUNTS)
    rows = reference.rows.copy()
    bases = reference.rows[:words] = compose_rows(model, rows)
    reference.train(IDS)
    cached, overlaps = reference.rows[:words], []
    used = dict.fromkeys(word for line in IDS if line[1:] for word in line)
    due = [word for word in used if ((EPOCH >> 34) + word) % 2 == 0]
    assert 1 < len(due) < len(used)
    for word in [*due, *range(1, words)]:  # all of them at the end of the run
        word_change, ngram_change = (
            cached[word] - bases[word],
            compose_rows(model, rows)[word] - bases[word],
        )
        overlap = np.clip(word_change @ ngram_change / max(ngram_change @ ngram_change, 1e-9), 0, 1)
        change = word_change - overlap * ngram_change
        np.add.at(rows, ids.rows[ids.starts[word] : ids.starts[word + 1]], change)
        cached[word] = bases[word] = bases[word] + ngram_change + change
        overlaps.append(overlap)
    assert max(overlaps) > 0.01
    inputs = slice(model.weights.rows["subwords"].stop)
    assert_allclose(model.weights.matrix[inputs, :SIZE], rows[inputs], atol=1e-4)
    assert_allclose(model.weights.derived[::2, :SIZE], cached[1:], atol=1e-4)
    assert_allclose(model.weights.derived[1::2, :SIZE], bases[1:], atol=1e-4)
