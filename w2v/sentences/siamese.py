"""Siamese CBOW (Kenter, Borisov and de Rijke 2016), as an `Objective` for the trainer."""

import math

import numpy as np
from numpy.typing import NDArray

from w2v.runtime.resources import count_usable_cores
from w2v.runtime.threads import limit_blas_threads
from w2v.sentences._siamese import SiameseCbow
from w2v.sentences.settings import SentenceSettings
from w2v.training.config import TrainingConfig
from w2v.training.pretrained import Indices, PretrainedVectors, interpolate_rows
from w2v.training.row_cache import RowCache
from w2v.training.sampling import compute_keep_probabilities, compute_thresholds, fill_uniform
from w2v.training.schedule import SEGMENT_TOKENS, Plan, Schedule, count_workers
from w2v.training.sentences import ChunkSentences
from w2v.training.weights import Weights
from w2v.training.worker import Worker
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.geometry import Matrix, compute_row_norms, normalize_rows
from w2v.vectors.whitening import can_whiten, compute_mean_row, fit_whitening

INIT_STANDARD_DEVIATION = 0.01
# A chunk's sentences are each other's negatives, so it is long: about 2,000 sentences of prose.
CHUNK_TOKENS = 32_000
# Within these bounds, threads cost little accuracy.
MIN_ROUND_COUNT, MAX_WORKER_COUNT = 250, 32


class SiameseObjective:
    def __init__(
        self, config: TrainingConfig[SentenceSettings], pretrained: PretrainedVectors | None
    ) -> None:
        settings, corpus = config.settings, config.corpus
        self._settings, self._id_map, counts = settings, corpus.id_map, corpus.sampling_counts
        rate = settings.refining_rate if pretrained else settings.rate
        schedule = _plan_schedule(corpus.encoded.length * settings.iter, settings)
        self.plan = Plan("Siamese CBOW", rate, schedule).restore(config.stored_plan)
        # Untrained cosines differ by chance, and the scale magnifies that.
        self.untrained_loss = math.log(settings.negatives + 2) + settings.scale / 2

        keep, token_count = compute_keep_probabilities(counts, settings.threshold), counts.sum()
        self._keep_thresholds = compute_thresholds(keep)
        self._batch_tokens = min(settings.batch * token_count / max(counts[0], 1), CHUNK_TOKENS)
        self._batch_probabilities = -np.expm1(-counts * keep * (self._batch_tokens / token_count))
        self._batch_probabilities[0] = 0
        # A word that is in every batch should stay short, but the noise of all workers adds up
        # in its row. Smaller steps keep that sum as large as one worker's.
        concurrent_writer_counts = (schedule.worker_count - 1) * self._batch_probabilities**2
        self._row_rate_scales = (1 / np.sqrt(1 + concurrent_writer_counts)).astype(np.float32)

        self.weights = Weights(settings.size, {"input": len(counts)}, padding_columns=1)
        bound = INIT_STANDARD_DEVIATION * math.sqrt(3)
        fill_uniform(self.weights["input"], bound, settings.effective_seed)
        # The pretrained words' indices, centred vectors and interpolation weights.
        self._old_rows: tuple[Indices, Matrix, NDArray[np.float32]] | None = None
        if pretrained and (indices := config.pretrained_indices) is not None:
            self._copy_directions(pretrained.vectors.vectors, indices)
            if config.update:
                indices, vectors = pretrained.select_trained(indices)
                vectors -= compute_mean_row(vectors) if can_whiten(vectors) else 0
                self._old_rows = indices, vectors, config.update.compute_sentence_weights()[indices]

    @limit_blas_threads()
    def _copy_directions(self, vectors: Matrix, indices: Indices) -> None:
        """A row's length is its word's weight in a sentence, so all lengths start equal."""
        whiten, length = (
            fit_whitening(vectors),
            INIT_STANDARD_DEVIATION * math.sqrt(self.weights.size),
        )
        # Reversed, so that the first row of a repeated word wins.
        vectors, indices = vectors[::-1], indices[::-1]
        for block in split_row_blocks(*vectors.shape):
            self.weights["input"][indices[block]] = length * normalize_rows(whiten(vectors[block]))

    def compute_result(self) -> Matrix:
        """A pretrained word takes its learned length, and an interpolated direction."""
        rows = self.weights["input"].copy()
        if self._old_rows:
            indices, old, weights = self._old_rows
            for block in split_row_blocks(*old.shape):
                trained = rows[indices[block]]
                mixed = interpolate_rows(
                    normalize_rows(old[block]), normalize_rows(trained), weights[block]
                )
                rows[indices[block]] = normalize_rows(mixed) * compute_row_norms(trained)[:, None]
        return rows

    def estimate_access_rates(self) -> NDArray[np.float64]:
        rates: NDArray[np.float64] = self._batch_probabilities / self._batch_tokens
        return rates

    def count_max_rows(self, token_count: int) -> int:
        return token_count

    def create_worker(self, cache: RowCache, token_count: int) -> Worker:
        sentences = ChunkSentences(self._id_map, self._keep_thresholds, token_count)
        return SiameseCbow(cache, sentences, self._settings, self._row_rate_scales)


def _plan_schedule(token_count: int, settings: SentenceSettings) -> Schedule:
    cores = count_usable_cores()
    max_worker_count = min(MAX_WORKER_COUNT, token_count // (CHUNK_TOKENS * MIN_ROUND_COUNT))
    workers, message = count_workers(settings, cores, max_worker_count)
    segment_count = 1 if settings.near_negatives else CHUNK_TOKENS // SEGMENT_TOKENS
    threads, segment_tokens = min(workers, cores), CHUNK_TOKENS // segment_count
    return Schedule(
        workers, threads, settings.is_repeatable, segment_tokens, segment_count, message
    )
