"""Chooses a candidate for each question, with one model or a mix of several."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from operator import eq

import numpy as np
from numpy.typing import NDArray

from w2v.errors import W2VError, require
from w2v.evaluation.completion.questions import Question, read_completion_questions
from w2v.evaluation.completion.scorers import Model, Scores, create_scorer
from w2v.io import Location, get_display_name
from w2v.runtime.log import get_logger
from w2v.runtime.resources import apply_limits
from w2v.runtime.threads import limit_blas_threads, parallel_map
from w2v.settings import Range, Settings, declare_field

RIDGE = 1.0  # a standard normal prior on each weight, which keeps it finite on few questions
MAX_NEWTON_STEPS = 50
QUESTIONS_PER_BATCH = 128

log = get_logger(__name__)


@dataclass(frozen=True)
class MixSettings(Settings):
    """Weights are equal, unless they are given or `folds` asks for cross-validation."""

    weights: Sequence[float] | None = declare_field(
        None, "Multiplies each model's standardised scores.", shown="equal", metavar="W,W..."
    )
    folds: int | None = declare_field(
        None,
        "Cross-validate: each of N parts of the questions gets weights fitted to the is_training.",
        Range(2),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None:
            require(self.folds is None, t"`weights` and `folds` exclude each other")
            require(
                all(map(math.isfinite, self.weights)) and any(self.weights),
                t"`weights` must be finite, and not all 0",
            )

    def check_inputs(self, model_count: int, question_count: int, has_answers: bool) -> None:
        if self.weights is not None:
            message = t"`weights` needs one number for each of the {model_count} models"
            require(len(self.weights) == model_count, message)
        if self.folds:
            require(has_answers, t"`folds` needs `answers`")
            require(
                self.folds <= question_count, t"`folds` is above the {question_count} questions"
            )


@dataclass(frozen=True, eq=False)
class ModelScores:
    """One model's scores for all the candidates."""

    name: str
    method: str
    scores: Scores  # by question and candidate; NaN where the model lacks the word

    @property
    def unknown(self) -> int:
        return int(np.isnan(self.scores).sum())


@dataclass(frozen=True, eq=False)
class Completion:
    questions: Sequence[Question]
    opinions: Sequence[ModelScores]
    weights: Sequence[float]  # under cross-validation, the mean over the questions
    choices: Sequence[int]  # an index into each question's candidates

    @property
    def right(self) -> int | None:
        """None if there are no answers."""
        answers = [question.answer for question in self.questions]
        return None if None in answers else sum(map(eq, answers, self.choices, strict=True))

    @property
    def accuracy(self) -> float | None:
        return None if self.right is None else 100 * self.right / len(self.questions)

    def evaluate_each_model(self) -> list[Completion]:
        """The result of each model by itself."""
        return [mix_models([model_scores], self.questions) for model_scores in self.opinions]


@apply_limits
def evaluate_completion(
    models: Sequence[Model | Location],
    questions: Location | Sequence[Question],
    settings: MixSettings | None = None,
    threads: int | None = None,
    *,
    discount: bool = True,
) -> Completion:
    """Answer the questions with a mix of the models. Files are loaded one at a time.

    With `discount`, a neural model's score excludes the candidate's log frequency.
    """
    if isinstance(questions, str | os.PathLike):
        questions = read_completion_questions(questions)
    require(len(models) > 0 and len(questions) > 0, "give at least one model and one question")
    widths = {len(question.candidates) for question in questions}
    require(len(widths) == 1, "each question needs the same number of candidates")
    settings = settings or MixSettings()
    settings.check_inputs(len(models), len(questions), all(q.answer is not None for q in questions))
    opinions = [score_candidates(model, questions, threads, discount) for model in models]
    return mix_models(opinions, questions, settings)


def score_candidates(
    model: Model | Location,
    questions: Sequence[Question],
    threads: int | None,
    discount: bool = True,
) -> ModelScores:
    name = get_display_name(model) if isinstance(model, str | os.PathLike) else type(model).__name__
    scorer = create_scorer(model, threads, discount)
    starts = range(0, len(questions), QUESTIONS_PER_BATCH)
    batches = (questions[start : start + QUESTIONS_PER_BATCH] for start in starts)
    threads = threads if scorer.releases_gil else 1
    with limit_blas_threads():
        scores = np.concatenate(list(parallel_map(scorer, batches, threads)))
    model_scores = ModelScores(name, scorer.method, scores)
    if model_scores.unknown == scores.size:
        first = questions[0].candidates[0]
        raise W2VError(f"{name}: knows none of the candidates; the first is {first[:40]!r}")
    log.info(
        "%s: %s, lacks %d of %d candidates", name, scorer.method, model_scores.unknown, scores.size
    )
    return model_scores


def mix_models(
    opinions: Sequence[ModelScores],
    questions: Sequence[Question],
    settings: MixSettings | None = None,
) -> Completion:
    settings = settings or MixSettings()
    raw_scores = np.stack([model_scores.scores for model_scores in opinions], axis=-1)
    scores = _standardize(raw_scores)
    if settings.folds:
        answers = np.array([question.answer for question in questions])
        weights = fit_held_out_weights(scores, answers, settings.folds)
    else:
        weights = np.ones((len(questions), len(opinions)))
        weights *= 1 if settings.weights is None else settings.weights
    totals = np.einsum("qcm,qm->qc", scores, weights)
    totals[(np.isnan(raw_scores) | (weights[:, None] == 0)).all(axis=-1)] = -np.inf
    choices = list(map(_select_candidate, questions, totals.tolist(), strict=True))
    return Completion(questions, opinions, weights.mean(axis=0).tolist(), choices)


def _select_candidate(question: Question, scores: list[float]) -> int:
    """Ties are broken alphabetically, since a file may always list the answer first."""
    return min(range(len(scores)), key=lambda i: (-scores[i], question.candidates[i]))


def _standardize(scores: Scores) -> Scores:
    """(score - the question's mean) / the model's standard deviation. NaN (no score) becomes 0."""
    is_known = ~np.isnan(scores)
    means = np.nansum(scores, axis=1, keepdims=True) / is_known.sum(axis=1, keepdims=True).clip(1)
    centered = np.where(is_known, scores - means, 0)
    deviations = centered.std(axis=(0, 1))
    result: Scores = centered / np.where(deviations > 0, deviations, 1)
    return result


def fit_held_out_weights(scores: Scores, answers: NDArray[np.intp], folds: int) -> Scores:
    """For each question, the weights that were fitted to the other folds."""
    weights = np.empty((len(scores), scores.shape[2]))
    fold_indices = np.arange(len(scores)) % folds
    for fold in range(folds):
        is_training = fold_indices != fold
        weights[~is_training] = fit_weights(scores[is_training], answers[is_training])
    return weights


def fit_weights(scores: Scores, answers: NDArray[np.intp]) -> Scores:
    """The weights under which a softmax over the candidates makes the answers most likely.

    `scores` has the shape (questions, candidates, models).
    """
    margins = scores - scores[np.arange(len(scores)), answers, None]

    def compute_loss(weights: Scores) -> float:
        cross_entropy = np.logaddexp.reduce(margins @ weights, axis=1).sum()
        return float(cross_entropy + RIDGE / 2 * weights @ weights)

    weights = np.zeros(scores.shape[2])
    for _ in range(MAX_NEWTON_STEPS):
        step = _compute_newton_step(margins, weights)
        while compute_loss(weights - step) > compute_loss(weights):
            step /= 2
        weights -= step
        if abs(step).max() < 1e-6:
            break
    return weights


def _compute_newton_step(margins: Scores, weights: Scores) -> Scores:
    logits = margins @ weights
    probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    expected = np.einsum("qc,qcm->qm", probabilities, margins)
    hessian = np.einsum("qc,qcm,qcn->mn", probabilities, margins, margins) - expected.T @ expected
    gradient = expected.sum(axis=0) + RIDGE * weights
    return np.linalg.solve(hessian + RIDGE * np.eye(len(weights)), gradient).astype(np.float64)
