"""Scores tagged spans against the true ones: exactly, by any overlap, and in proportion to it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, harmonic_mean
from typing import NamedTuple

from w2v.errors import W2VError
from w2v.runtime.log import get_logger
from w2v.runtime.resources import apply_limits
from w2v.tagging.bio import Span, collect_labels, find_spans
from w2v.tagging.conll import Columns, Tagged, load_tagged_sentences
from w2v.tagging.tagger import Tagger

MEASURES = ("exact", "overlap", "proportional")
# Counts spans by their credit, from 0 to 1, under each of the three measures.
Credits = Counter[tuple[float, float, float]]

log = get_logger(__name__)


class Score(NamedTuple):
    """Percentages. A percentage of no spans is 0."""

    precision: float
    recall: float
    f1: float


class LabelScores(NamedTuple):
    exact: Score
    overlap: Score
    proportional: Score
    true_spans: int
    predicted_spans: int


@dataclass(frozen=True)
class SpanScores:
    total: LabelScores  # the micro-average over all labels
    labels: dict[str, LabelScores]

    @property
    def f1(self) -> float:
        return self.total.exact.f1


@apply_limits
def evaluate_tags(
    tagger: Tagger,
    tagged: Tagged,
    columns: Columns | None = None,
    threads: int | None = None,
    encoding: str | None = None,
) -> SpanScores:
    """Tag the tokens of a CoNLL file or of tagged sentences, and score the result."""
    truth = load_tagged_sentences(tagged, columns, tagger.labels, encoding)
    if unknown := [label for label in collect_labels(truth) if label not in tagger.labels]:
        log.warning("Labels that the tagger never learned: %s", ", ".join(map(repr, unknown[:20])))
    predicted = tagger.tag([sentence.tokens for sentence in truth], threads)
    return score_spans([row.tags for row in truth], [row.tags for row in predicted])


def score_spans(true: Sequence[Sequence[str]], predicted: Sequence[Sequence[str]]) -> SpanScores:
    """Compare two lists of BIO tags for each sentence. Only spans of one label can match."""
    if list(map(len, true)) != list(map(len, predicted)):
        raise W2VError("the true and the predicted tags differ in their sentences' lengths")
    recall_credits: dict[str, Credits] = defaultdict(Counter)
    precision_credits: dict[str, Credits] = defaultdict(Counter)
    for true_spans, predicted_spans in zip(
        map(find_spans, true), map(find_spans, predicted), strict=True
    ):
        _add_credits(recall_credits, true_spans, predicted_spans)
        _add_credits(precision_credits, predicted_spans, true_spans)
    labels = sorted({*recall_credits, *precision_credits})
    return SpanScores(
        _compute_label_scores(
            sum(precision_credits.values(), Counter()), sum(recall_credits.values(), Counter())
        ),
        {
            label: _compute_label_scores(precision_credits[label], recall_credits[label])
            for label in labels
        },
    )


def _add_credits(credits: dict[str, Credits], spans: list[Span], others: list[Span]) -> None:
    exact = set(others)
    inexact = exact.difference(spans)
    token_labels = {token: label for start, end, label in inexact for token in range(start, end)}
    for span in spans:
        start, end, label = span
        if span in exact:
            credits[label][1, 1, 1] += 1
        else:
            overlap = sum(token_labels.get(token) == label for token in range(start, end))
            credits[label][0, overlap > 0, overlap / (end - start)] += 1


def _compute_label_scores(precision_credits: Credits, recall_credits: Credits) -> LabelScores:
    exact, overlap, proportional = (
        Score(precision, recall, float(harmonic_mean([precision, recall])))
        for precision, recall in zip(
            _compute_percentages(precision_credits),
            _compute_percentages(recall_credits),
            strict=True,
        )
    )
    return LabelScores(
        exact, overlap, proportional, recall_credits.total(), precision_credits.total()
    )


def _compute_percentages(credits: Credits) -> list[float]:
    if not credits:
        return [0.0] * len(MEASURES)
    return [100 * fmean(column, list(credits.values())) for column in zip(*credits, strict=True)]
