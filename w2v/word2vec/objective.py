"""CBOW and skip-gram on one corpus, as an `Objective` for the trainer.

To add a loss, name it in plan.py, and build it in `_create_loss`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from w2v.training.corpus import TrainingCorpus, compute_frequencies
from w2v.training.negatives import Batch, Negatives, compute_negative_weights
from w2v.training.row_cache import HogwildCache, RowCache
from w2v.training.sampling import compute_keep_probabilities, compute_thresholds
from w2v.training.schedule import HotRows
from w2v.training.worker import MultiTaskWorker, RateSwitchedWorker, Worker
from w2v.word2vec.blocks import CbowBlocks, SkipGramBlocks
from w2v.word2vec.inputs import AdagradRows, PositionWeights, SubwordRows, WordRows
from w2v.word2vec.losses import (
    BatchNegatives,
    FreshNegatives,
    FullSoftmax,
    HierarchicalSoftmax,
    Loss,
    PooledNegatives,
)
from w2v.word2vec.model import Word2Vec
from w2v.word2vec.plan import LossName, TrainingPlan, compute_tree_depth
from w2v.word2vec.settings import TrainSettings
from w2v.word2vec.windows import Cbow, ClassicSkipGram, SkipGram, WeightedCbow

type Rates = NDArray[np.float64]

# A word's sync period grows by at most this factor to suit a synchronous round.
MAX_PERIOD_GROWTH = 4
# The means are updated every 16 words, and the feedback is stable with a weight above 16 * gain.
MIN_MEAN_WEIGHT, MEAN_WEIGHT_PER_GAIN = 1 / 128, 50


def create_negatives(
    counts: NDArray[np.int64], frequencies: Rates, settings: TrainSettings, plan: TrainingPlan
) -> Negatives:
    weights = compute_negative_weights(counts, settings.ns_exponent * plan.exponent_scale)
    pool, reuse, batch = plan.negative_pool, plan.negative_reuse, None
    if plan.batch_negatives:
        batch = Batch(frequencies, plan.batch_negatives, plan.pooled_negatives)
        pool = max(pool * plan.pooled_negatives // plan.negatives, plan.negatives)
    window = settings.window if plan.fresh_negatives and not settings.cbow else 0
    return Negatives(weights, plan.negatives, pool, reuse, plan.logit_offset, window, batch)


def compute_input_thresholds(frequencies: Rates, input_fraction: float) -> NDArray[np.uint32]:
    """Skip-gram's blocks take word w as an input if 32 random bits are at most entry w.

    The inputs' frequencies are clipped at the level that leaves `input_fraction` of the tokens.
    """
    probabilities = np.ones(len(frequencies))
    if input_fraction < 1:
        levels = np.sort(frequencies)
        totals = np.cumsum(levels) + levels * np.arange(len(levels))[::-1]
        max_frequency = np.interp(input_fraction * totals[-1], totals, levels)
        np.divide(max_frequency, frequencies, out=probabilities, where=frequencies > max_frequency)
    return (probabilities * np.iinfo(np.uint32).max).astype(np.uint32)


def compute_mean_weights(
    frequencies: Rates, negatives: Negatives, settings: TrainSettings, plan: TrainingPlan
) -> tuple[float, float]:
    """An update moves the control variate's means by a + b * rate * baseline. Returns a and b.

    A mean that lags its rows gives positive feedback, with a gain that grows with the steps and
    with the probability that two of them are on the same word.
    """
    distributions = frequencies / frequencies.sum(), negatives.probabilities
    collision_rate = np.mean([np.square(distribution).sum() for distribution in distributions])
    pair_count = 2 * settings.window if settings.fixed_window else settings.window + 1
    gain = plan.negatives * pair_count * float(collision_rate)
    return MIN_MEAN_WEIGHT, MEAN_WEIGHT_PER_GAIN * gain


class WordObjective:
    """Predicts the words of windows. With `is_topics`, it is the skip-gram of `topic_weight`.

    The compiled workers read the attributes from `id_map` to `first_context_row`.
    """

    def __init__(self, model: Word2Vec, corpus: TrainingCorpus, is_topics: bool = False) -> None:
        plan = model.plan.topics if is_topics and model.plan else model.plan
        assert plan
        settings = model.settings.create_topic_settings() if is_topics else model.settings
        self.model, self.weights, self.plan = model, model.weights, plan
        self._output_table = "topics" if is_topics else "context"
        counts = corpus.sampling_counts
        keep = compute_keep_probabilities(counts, settings.sample)
        self.frequencies = compute_frequencies(counts, settings.sample)

        self.id_map = corpus.id_map
        # Word w is retained if 32 random bits are at most keep_below[w + 1]. Unknown words are -1.
        self.keep_thresholds = compute_thresholds(keep)
        self.window, self.fixed_window = settings.window, settings.fixed_window
        # For each word, the weight decay of one use. Empty without decay.
        decay = plan.decay / np.maximum(model.vocabulary.counts * keep, 1)
        self.decay = decay.astype(np.float32) if plan.decay else np.empty(0, np.float32)
        self.min_decay = plan.least_decay
        self.first_context_row = (
            self.weights.get_first_row(self._output_table) if settings.has_context else 0
        )

        self.negatives = None
        depth = compute_tree_depth(model.tree, corpus.corpus_counts * keep)
        self.untrained_loss = math.log(len(counts)) if settings.softmax else depth * math.log(2)
        if plan.negatives:
            self.negatives = create_negatives(counts, self.frequencies, settings, plan)
            self.untrained_loss += self.negatives.untrained_loss
            if plan.model == "skip-gram":
                self.input_thresholds = compute_input_thresholds(
                    self.frequencies, plan.input_fraction
                )
                self.mean_weights = compute_mean_weights(
                    self.frequencies, self.negatives, settings, plan
                )
        self._tables = {"input", "subwords", self._output_table}
        if "hierarchical softmax" in plan.losses:
            self._tables.add("tree")
        if plan.position_rate:
            self._tables.add("positions")

        self.topics = WordObjective(model, corpus, is_topics=True) if plan.topics else None
        self.deferred_words = None
        if model.subword_ids and not is_topics:
            self.deferred_words = DeferredWords(self, corpus.encoded.length * settings.iter)

    def estimate_access_rates(self, input_fraction: Rates | float = 1) -> Rates:
        """Only `input_fraction` of each word's uses access its input rows."""
        model, frequencies, rows = self.model, self.frequencies, self.weights.rows
        input_frequencies = frequencies * ~model.frozen * input_fraction
        rates = np.zeros(len(self.weights.matrix))
        for table in rows.keys() & self._tables:
            uses = input_frequencies if table in ("input", "subwords") else frequencies
            rates[rows[table]] = model.count_row_uses(table, uses)
        if model.tree and "tree" in self._tables:
            # The top levels are subsampled, except as the last node of a path.
            nodes, tree = rates[rows["tree"]], model.tree
            fractions = 0.5 ** np.ceil((self.plan.subsampled_levels - tree.levels).clip(0) / 2)
            as_last = np.bincount(tree.leaf_links >> 1, frequencies, len(nodes))
            nodes -= (1 - fractions) * (nodes - as_last)
        if self.negatives:
            rates[rows[self._output_table]] += self.negatives.estimate_draw_rates(frequencies)
        if "full softmax" in self.plan.losses:
            rates[rows[self._output_table]] = frequencies.sum()
        return rates + self.topics.estimate_access_rates(input_fraction) if self.topics else rates

    def release_rates(self) -> None:
        """Free the arrays that only planning reads. `estimate_access_rates` is then invalid."""
        del self.frequencies
        if self.negatives:
            del self.negatives.probabilities
        if self.topics:
            self.topics.release_rates()

    def count_max_rows(self, token_count: int) -> int:
        model = self.model
        count = token_count * (model.subword_ids.max_count + 2 if model.subword_ids else 1)
        if model.tree and "tree" in self._tables:
            count += token_count * model.tree.depth
        if "full softmax" in self.plan.losses:
            count += len(model.vocabulary)
        if self.negatives:
            count += self.negatives.count_max_rows(token_count)
        if "positions" in self._tables:
            count += len(self.weights["positions"])
        return count + (self.topics.count_max_rows(token_count) if self.topics else 0)

    def create_worker(self, cache: RowCache, token_count: int) -> Worker:
        worker = self._create_own_worker(cache, token_count, self.deferred_words)
        if not self.topics:
            return worker
        topic_worker = self.topics._create_own_worker(cache, token_count, self.deferred_words)
        return MultiTaskWorker(worker, topic_worker, self.model.settings.topic_weight)

    def _create_own_worker(
        self, cache: RowCache, token_count: int, deferred: DeferredWords | None
    ) -> Worker:
        model, plan = self.model, self.plan
        inputs = (
            SubwordRows(cache, model.frozen, token_count, model.subword_ids, deferred)
            if model.subword_ids and deferred
            else WordRows(cache, model.frozen, token_count)
        )
        if model.settings.adagrad:
            cache.use_adagrad(model.settings.size)
            inputs = AdagradRows(inputs, model.frozen, token_count)
        losses = [self._create_loss(name, cache, token_count) for name in plan.losses]
        parts, positions = (cache, inputs, losses, self), None
        if plan.position_rate:
            first_row = self.weights.get_first_row("positions")
            positions = PositionWeights(cache, first_row, self.window, plan.position_rate)

        def create_word_worker() -> Worker:
            if positions:
                return WeightedCbow(*parts, positions)
            if plan.model == "CBOW":
                return Cbow(*parts)
            if plan.algorithm == "classic":
                return ClassicSkipGram(*parts)
            return SkipGram(*parts, plan.tile_inputs)

        if plan.step != "blocks":
            return create_word_worker()
        is_cbow = plan.model == "CBOW"
        blocks = CbowBlocks(*parts, plan, positions) if is_cbow else SkipGramBlocks(*parts, plan)
        if plan.starts_in_blocks:
            return blocks
        return RateSwitchedWorker(create_word_worker(), blocks, plan.highest_block_rate)

    def _create_loss(self, name: LossName, cache: RowCache, token_count: int) -> Loss:
        match name:
            case "negative sampling":
                assert self.negatives
                arguments = cache, self.first_context_row, self.negatives, token_count
                if self.plan.batch_negatives:
                    assert self.plan.negative_clip
                    return BatchNegatives(*arguments, self.plan.negative_clip)
                loss_class = FreshNegatives if self.plan.fresh_negatives else PooledNegatives
                return loss_class(*arguments)
            case "hierarchical softmax":
                assert self.model.tree
                first_row, levels = self.weights.get_first_row("tree"), self.plan.subsampled_levels
                return HierarchicalSoftmax(cache, first_row, self.model.tree, levels, token_count)
            case "full softmax":
                return FullSoftmax(cache, self.first_context_row, len(self.model.vocabulary))


class DeferredWords:
    """The frequent words that cache their composed vector, and defer updating their n-grams.

    Composing a word reads some twenty rows, and updating it writes them all. So word w trains the
    derived row `rows[w]`, and syncs it with its n-grams in one of `periods[w]` chunks that use it.
    The next row is a copy from the last sync. With a period of 1, nothing is cached.
    """

    def __init__(self, objective: WordObjective, token_count: int) -> None:
        """`token_count` is the length of the whole run."""
        model, plan, weights = objective.model, objective.plan, objective.weights
        self._model = model
        uses = objective.frequencies * ~model.frozen * token_count
        periods = np.minimum(plan.sync_period_factor * np.sqrt(uses), plan.longest_sync_period)
        self._words = np.flatnonzero(periods >= 2)
        self.rows = np.zeros(len(uses), np.int32)
        self.rows[self._words] = len(weights.matrix) + 2 * np.arange(len(self._words))
        weights.add_derived(2 * len(self._words))
        # Two workers of one round would both apply what the word had learned before it.
        min_period = plan.schedule.worker_count if plan.schedule.repeatable else 1
        is_deferred = periods >= max(2, min_period / MAX_PERIOD_GROWTH)
        self.periods = np.where(is_deferred, np.maximum(periods, min_period), 1).astype(np.int32)
        derived_rates = np.zeros(2 * len(self._words))
        derived_rates[::2] = (objective.frequencies * (self.periods > 1))[self._words]
        derived_rates *= 2 if objective.topics else 1
        self.write_rates = np.append(
            objective.estimate_access_rates(1 / self.periods), derived_rates
        )

    def compute_rows(self) -> None:
        weights, ids = self._model.weights, self._model.subword_ids
        assert ids
        weights.derived[::2] = weights.derived[1::2] = ids.compose(weights.matrix, self._words)

    def flush_rows(self) -> None:
        model, matrix = self._model, self._model.weights.with_derived
        if model.subword_ids and len(self._words):
            cache = HogwildCache(matrix, HotRows.create_empty(len(matrix)))
            SubwordRows(cache, model.frozen, 1, model.subword_ids, self).sync_all()
