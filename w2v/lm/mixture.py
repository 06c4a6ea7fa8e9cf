"""Linear interpolation of language models."""

import math
from collections.abc import Sequence

import numpy as np

from w2v.errors import require
from w2v.lm.language_model import UNK, LanguageModel, build_word_ids, prepend_special_words
from w2v.nn import Floats, Ids, Indices
from w2v.settings import resolve_normalization

LN_10 = math.log(10)


def check_weights(weights: Sequence[float], model_count: int) -> None:
    require(
        len(weights) == model_count,
        t"`weights` needs one number for each of the {model_count} models",
    )
    require(
        all(weight >= 0 for weight in weights) and 0 < sum(weights) < math.inf,
        t"`weights` must be finite, 0 or more, and not all 0",
    )


class Mixture(LanguageModel):
    """The weighted mean of the models' probabilities, over the union of their vocabularies.

    A model divides its probability of `<unk>` evenly between `<unk>` and the words that only
    the others know, so the mean sums to 1 too. Weights are equal by default, and scaled to sum 1.
    """

    def __init__(
        self, models: Sequence[LanguageModel], weights: Sequence[float] | None = None
    ) -> None:
        require(len(models) > 0, "a mixture needs at least one model")
        weights = [1.0] * len(models) if weights is None else weights
        check_weights(weights, len(models))
        used = [(model, weight) for model, weight in zip(models, weights, strict=True) if weight]
        require(
            len({bool(model.normalize) for model, _ in used}) == 1,
            t"models trained with and without `normalize` cannot be mixed",
        )
        require(
            len({resolve_normalization(model.normalize) for model, _ in used}) == 1,
            t"models trained with `normalize=basic` and with `normalize=True` cannot be mixed;"
            t" train the others with `normalize=basic`",
        )
        self.normalize = used[0][0].normalize
        self.carries = any(model.carries for model, _ in used)
        self.lines_per_batch = min(model.lines_per_batch for model, _ in used)
        self.words = prepend_special_words(word for model, _ in used for word in model.words)
        self._parts = [_Part(model, weight / sum(weights), self.words) for model, weight in used]

    def log_probabilities(self, ids: Ids) -> Floats:
        return self.passage_log_probabilities(ids, None)

    def passage_log_probabilities(self, ids: Ids, lengths: Indices | None) -> Floats:
        terms = np.array([part.compute_weighted_scores(ids, lengths) for part in self._parts])
        maximum = terms.max(axis=0)
        scores: Floats = maximum + np.log10(np.exp((terms - maximum) * LN_10).sum(axis=0))
        return scores


class _Part:
    """One model of a mixture, with the mapping from the mixture's ids to its own."""

    def __init__(self, model: LanguageModel, weight: float, all_words: Sequence[str]) -> None:
        self._model = model
        ids = build_word_ids(model.words)
        self._own_ids = np.array([ids.get(word, UNK) for word in all_words], np.int32)
        word_weights = weight / np.bincount(self._own_ids)[self._own_ids]
        self._log_shares = np.log10(word_weights).astype(np.float32)

    def compute_weighted_scores(self, ids: Ids, lengths: Indices | None) -> Floats:
        own_ids, log_weights = self._own_ids.take(ids), self._log_shares.take(ids)
        if lengths is None:
            return self._model.log_probabilities(own_ids) + log_weights
        return self._model.passage_log_probabilities(own_ids, lengths) + log_weights
