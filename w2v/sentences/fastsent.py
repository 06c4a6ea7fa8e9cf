"""FastSent (Hill, Cho and Korhonen 2016), as an `Objective` for the trainer."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2v.runtime.resources import count_usable_cores
from w2v.sentences._fastsent import FastSent
from w2v.sentences.settings import SentenceSettings
from w2v.training.config import TrainingConfig
from w2v.training.corpus import compute_frequencies, warn_about_subsampling
from w2v.training.negatives import DEFAULT_EXPONENT, Negatives, compute_negative_weights
from w2v.training.pretrained import PretrainedVectors
from w2v.training.pretrained_space import PretrainedSpaceTransform
from w2v.training.row_cache import RowCache
from w2v.training.sampling import compute_keep_probabilities, compute_thresholds, fill_uniform
from w2v.training.schedule import Plan, plan_schedule
from w2v.training.sentences import ChunkSentences
from w2v.training.weights import Weights
from w2v.training.worker import Worker
from w2v.vectors.geometry import Matrix
from w2v.word2vec.losses import PooledNegatives
from w2v.word2vec.plan import (
    CBOW_REUSE,
    compute_init_range,
    compute_pool_size,
    compute_reuse,
    compute_text_score,
    measure_corpus,
)


@dataclass(frozen=True)
class FastSentPlan(Plan):
    init_range: float
    negatives: int
    negative_reuse: int
    negative_pool: int


def make_plan(config: TrainingConfig[SentenceSettings], rate: float) -> FastSentPlan:
    """The starting range and the negatives follow CBOW's rules."""
    settings, negatives = config.settings, config.settings.negatives
    corpus = measure_corpus(config.corpus, config.vocabulary, settings.threshold)
    # A token costs about two input rows, its target and the negatives.
    flops = 6 * settings.size * (min(2, corpus.line_length) + negatives + 1)
    token_count, cores = corpus.epoch_tokens * settings.iter, count_usable_cores()
    return FastSentPlan(
        model="FastSent",
        rate=rate,
        schedule=plan_schedule(settings, cores, token_count, corpus.perplexity, flops, 0, rate),
        init_range=compute_init_range(settings.size, corpus),
        negatives=negatives,
        negative_reuse=compute_reuse(corpus, CBOW_REUSE, compute_text_score(corpus.perplexity)),
        negative_pool=compute_pool_size(settings.size, negatives),
    )


class FastSentObjective:
    def __init__(
        self, config: TrainingConfig[SentenceSettings], pretrained: PretrainedVectors | None
    ) -> None:
        settings, counts = config.settings, config.corpus.sampling_counts
        warn_about_subsampling(counts, settings.threshold)
        rate = settings.refining_rate if pretrained else settings.rate
        plan = self.plan = make_plan(config, rate).restore(config.stored_plan)
        self._id_map = config.corpus.id_map
        self._keep_thresholds = compute_thresholds(
            compute_keep_probabilities(counts, settings.threshold)
        )
        self._frequencies = compute_frequencies(counts, settings.threshold)
        weights = compute_negative_weights(counts, DEFAULT_EXPONENT)
        self._negatives = Negatives(
            weights, plan.negatives, plan.negative_pool, plan.negative_reuse
        )
        self.untrained_loss = self._negatives.untrained_loss

        self.weights = Weights(settings.size, {"input": len(counts), "context": len(counts)})
        inputs, self._transform = self.weights["input"], None
        fill_uniform(inputs, plan.init_range, settings.effective_seed)
        if pretrained and (indices := config.pretrained_indices) is not None:
            interpolation_weights = (config.corpus.corpus_counts > 0).astype(np.float32)
            if config.update:
                config.update.log_rate(plan.rate)
                interpolation_weights = config.update.compute_sentence_weights()
            if config.transform_pretrained and pretrained.vectors.lengths.any():
                transform = PretrainedSpaceTransform.create(
                    pretrained, indices, interpolation_weights
                )
                inputs[transform.indices] = transform.transform_to_training_space()
                transform.shift_new_rows(inputs)
                self._transform = transform
            else:
                inputs[indices[::-1]] = pretrained.vectors.vectors[::-1]

    def compute_result(self) -> Matrix:
        rows = self.weights["input"].copy()
        if self._transform:
            is_untrained = ~rows.any(axis=1)
            self._transform.inverse_transform(rows)
            rows[is_untrained & (self._transform.interpolation_weights > 0)] = 0
        return rows

    def estimate_access_rates(self) -> NDArray[np.float64]:
        frequencies = self._frequencies
        return np.append(
            frequencies, frequencies + self._negatives.estimate_draw_rates(frequencies)
        )

    def count_max_rows(self, token_count: int) -> int:
        return token_count + self._negatives.count_max_rows(token_count)

    def create_worker(self, cache: RowCache, token_count: int) -> Worker:
        sentences = ChunkSentences(self._id_map, self._keep_thresholds, token_count)
        first_row = self.weights.get_first_row("context")
        loss = PooledNegatives(cache, first_row, self._negatives, token_count)
        return FastSent(cache, sentences, loss)
