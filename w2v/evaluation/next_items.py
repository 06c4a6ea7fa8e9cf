"""Scores a model and two baselines as recommenders of the last item of each session."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import CorpusSettings, EncodedCorpus, Source, encode_corpus, resolve_sources
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.corpus.string_pool import get_words
from w2v.corpus.tokens import MARK_COUNT
from w2v.errors import W2VError, require
from w2v.io import get_display_name
from w2v.items._counting import rank_answers
from w2v.items.cooccurrences import BACKWARD_WEIGHT, Cooccurrences
from w2v.items.recommender import Recommender
from w2v.items.sessions import (
    Items,
    Sessions,
    Sketch,
    compute_sketch,
    count_shared_sessions,
    read_sessions,
)
from w2v.items.training import Model
from w2v.runtime.resources import apply_limits
from w2v.runtime.threads import parallel_map
from w2v.vectors import Query, Row, WordVectors
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.search.index import compute_batch_size

Ids = NDArray[np.int64]

# The baseline takes this many co-occurrences of an item, and this many of a session's last items.
BASELINE_NEIGHBORS, BASELINE_AGES, BASELINE_BATCH_SESSIONS = 300, 20, 4096
# A model has seen the answers if it was trained on this many sessions, and on a larger fraction
# of them than of their histories. That fraction is clipped to this range.
MIN_SEEN_COUNT, SEEN_FRACTION_RANGE = 5, (0.5, 0.9)


@dataclass(frozen=True)
class NextItemScores:
    hit_rate: float  # by the cosine with the item before the answer, in percent of `total`
    ndcg: float  # the mean of 1 / log2(1 + the answer's rank), where a miss counts as 0
    scored: int  # sessions whose query and answer both have a vector
    total: int  # sessions that end in two different items
    top: int
    popular_hit_rate: float  # the same two scores for always recommending the most frequent items
    popular_ndcg: float
    recommender_hit_rate: float  # for `Recommender`, from all items before the answer
    recommender_ndcg: float
    cooccurrence_hit_rate: float  # for the co-occurrence counts of those items
    cooccurrence_ndcg: float

    @property
    def coverage(self) -> float:
        return 100 * self.scored / self.total


class SessionEndings(NamedTuple):
    """The last two items of each session, as ids of the encoded corpus."""

    queries: Ids
    answers: Ids
    counts: Ids  # of each item, except as the last item of a session


class SessionQuestions(NamedTuple):
    """All that the cosine's score needs of the sessions."""

    endings: SessionEndings
    items: list[str]  # by id, from MARK_COUNT

    @classmethod
    def from_corpus(cls, corpus: EncodedCorpus, name: str) -> SessionQuestions:
        endings = _read_endings(corpus)
        if not len(endings.queries):
            raise W2VError(
                f"{name}: no line ends in two different items;"
                " give one session a line, with spaces between its items"
            )
        ids = np.arange(MARK_COUNT, len(corpus.counts))
        return cls(endings, get_words(corpus.word_counts.string_pool, ids))

    def find_rows(self, vectors: WordVectors) -> Items:
        """The row of each id, or -1."""
        rows = [None] * MARK_COUNT + list(map(vectors.row, self.items))
        return np.array([-1 if row is None else row for row in rows], np.int32)

    def find_known_endings(self, vectors: WordVectors) -> Ids:
        """The rows of the queries and of the answers, in the sessions where both have one."""
        ids = np.stack([self.endings.queries, self.endings.answers])
        rows = self.find_rows(vectors)[ids].astype(np.int64)
        return rows[:, (rows >= 0).all(axis=0)]

    def score_cosine(self, vectors: WordVectors, top: int) -> tuple[float, float, int]:
        """The hit rate, the NDCG, and the number of sessions that end in two known items."""
        queries, answers = self.find_known_endings(vectors)
        ranks = _rank_by_similarity(vectors, queries, answers, top)
        return *_compute_scores(ranks, len(self.endings.queries)), len(queries)


def read_session_questions(
    vocabulary: WordVectors,
    sketch: Sketch | None,
    sessions: Source,
    name: str,
    corpus_settings: CorpusSettings,
) -> SessionQuestions:
    """Read sessions to score a run on. `sketch` is that of the run's corpus, in these rows."""
    settings = corpus_settings.inherit_normalization(vocabulary.normalize)
    with encode_corpus(sessions, settings) as corpus:
        questions = SessionQuestions.from_corpus(corpus, name)
        if not questions.find_known_endings(vocabulary).size:
            raise W2VError(f"{name}: no session ends in two items that the vocabulary has")
        if _has_seen_answers(vocabulary, sketch, corpus, questions.find_rows(vocabulary)):
            raise W2VError(
                t"{name}: its last items are the answers, and the corpus has them too;"
                t" train with `holdout=1`, or score other sessions"
            )
    return questions


@apply_limits
def evaluate_next(
    vectors: WordVectors | Model | Recommender,
    sessions: Source,
    top: int = 10,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
) -> NextItemScores:
    """A hit is a session whose last item is among the `top` results for the items before it.

    Sessions that end in the same item twice are left out. An item without a row is a miss.
    A model that was trained on the last items is refused.
    """
    require(top >= 1, t"`top` must be at least 1")
    sources = resolve_sources(sessions)
    name = get_display_name(sources.files[0]) if len(sources.files) == 1 else "the sessions"
    recommender = vectors if isinstance(vectors, Recommender) else Recommender(vectors)
    is_bare, vectors = isinstance(vectors, WordVectors), recommender.vectors
    settings = corpus_settings.inherit_normalization(vectors.normalize)
    with encode_corpus(sources, settings) as corpus:
        questions = SessionQuestions.from_corpus(corpus, name)
        endings, row_map = questions.endings, questions.find_rows(vectors)
        file = vectors.saved_model
        if (file or not is_bare) and _has_seen_answers(
            vectors, recommender.sketch, corpus, row_map
        ):
            raise W2VError(
                t"{file.name if file else 'the model'}: was trained on the last items of {name},"
                t" which are the answers; train it with `holdout=1`, or score other sessions"
            )
        recommender_ranks = _rank_by_recommender(recommender, corpus, row_map, top)
        cooccurrence_ranks = _rank_by_cooccurrence(corpus, endings.counts, top)
    total = len(endings.queries)
    return NextItemScores(
        *questions.score_cosine(vectors, top),
        total,
        top,
        *_compute_scores(_rank_by_popularity(endings, top), total),
        *_compute_scores(recommender_ranks, total),
        *_compute_scores(cooccurrence_ranks, total),
    )


def _has_seen_answers(
    vectors: WordVectors, sketch: Sketch | None, corpus: EncodedCorpus, row_map: Items
) -> bool:
    """Whether the model's sketch, or else its counts, match the sessions with their answers."""
    if sketch is None:
        counts, is_known = vectors.counts, row_map >= 0
        return (
            counts is not None
            and any((row_map[answers] >= 0).any() for _, answers in _read_questions(corpus))
            and np.array_equal(counts[row_map[is_known]], corpus.counts[is_known])
        )

    def read_lines() -> Iterator[Sessions]:
        """Without its last item, a line must be another session for the model."""
        for lines in read_sessions(corpus):
            yield lines.select_sessions(row_map[lines.get_items_at_age(0).clip(0)] >= 0)

    whole = compute_sketch(lines.map_items(row_map) for lines in read_lines())
    histories = compute_sketch(
        lines.remove_last_items().map_items(row_map) for lines in read_lines()
    )
    match_count, compared_count = count_shared_sessions(whole, sketch)
    history_match_count, history_count = count_shared_sessions(histories, sketch)
    # A short session may by chance equal another, or the history of another.
    chance = float(np.clip(history_match_count / max(history_count, 1), *SEEN_FRACTION_RANGE))
    return match_count >= min(MIN_SEEN_COUNT, whole.shape[1]) and (
        match_count > chance * compared_count
    )


def _read_questions(corpus: EncodedCorpus) -> Iterator[tuple[Sessions, Items]]:
    """The sessions that end in two different items, without their last items; and those items."""
    for lines in read_sessions(corpus):
        queries, answers = lines.get_items_at_age(1), lines.get_items_at_age(0)
        is_scored = (queries >= 0) & (queries != answers)
        yield lines.select_sessions(is_scored).remove_last_items(), answers[is_scored]


def _rank_by_recommender(
    recommender: Recommender, corpus: EncodedCorpus, row_map: Items, top: int
) -> Ids:
    """For each hit, the answer's rank from 0 among the recommendations for its session."""
    ranks, step = [np.empty(0, np.int64)], compute_batch_size(min(top, len(recommender.vectors)))
    for histories, ids in _read_questions(corpus):
        is_known = row_map[ids] >= 0
        known, answers = histories.select_sessions(is_known).map_items(row_map), row_map[ids]
        answers = answers[is_known]
        for batch in split_row_blocks(len(known), 1, step):
            rows = recommender.rank_rows(known[batch], top, answers=answers[batch]).rows
            ranks.append(np.nonzero(rows == answers[batch, None])[1])
    return np.concatenate(ranks)


def _rank_by_cooccurrence(corpus: EncodedCorpus, counts: Ids, top: int) -> Ids:
    """The same by the counts of the sessions without their answers. Frequent items win ties."""
    table = Cooccurrences.create_empty(len(counts)).add_sessions(
        lambda: map(Sessions.remove_last_items, read_sessions(corpus)), BASELINE_NEIGHBORS
    )
    strengths = table.counts @ [1, BACKWARD_WEIGHT]
    count_ranks = np.argsort(np.argsort(-counts, kind="stable"))

    def rank_batch(questions: tuple[Sessions, Items]) -> Ids:
        histories, answers = questions
        histories = histories.select_items(histories.ages < BASELINE_AGES)
        ranks = rank_answers(histories, answers, table, strengths, count_ranks)
        return ranks[np.flatnonzero((ranks >= 0) & (ranks < top))]

    batches = (
        (histories[batch], answers[batch])
        for histories, answers in _read_questions(corpus)
        for batch in split_row_blocks(len(answers), 1, BASELINE_BATCH_SESSIONS)
    )
    return np.concatenate(list(parallel_map(rank_batch, batches)))


def _read_endings(corpus: EncodedCorpus) -> SessionEndings:
    pairs = [[lines.get_items_at_age(age) for age in (1, 0)] for lines in read_sessions(corpus)]
    queries, answers = np.concatenate(pairs, axis=1, dtype=np.int64)
    # The answers were held out from training, so the baseline must not count them either.
    counts = corpus.counts - np.bincount(answers[answers >= 0], minlength=len(corpus.counts))
    counts[:MARK_COUNT] = 0
    is_scored = (queries >= 0) & (queries != answers)
    return SessionEndings(queries[is_scored], answers[is_scored], counts)


def _rank_by_similarity(vectors: WordVectors, queries: Ids, answers: Ids, top: int) -> Ids:
    """For each hit, the answer's rank from 0 among its query's neighbours."""
    top = min(top, len(vectors))
    order, step = np.argsort(queries), compute_batch_size(top)  # equal queries share a batch
    ranks = [np.empty(0, np.int64)]
    for start in range(0, len(order), step):
        batch = order[start : start + step]
        unique_rows, inverse = np.unique(queries[batch], return_inverse=True)
        batch_queries = [Query([Row(row)], [1.0]) for row in unique_rows.tolist()]
        neighbors = vectors.search(batch_queries, top).rows
        ranks.append(np.nonzero(neighbors[inverse] == answers[batch, None])[1])
    return np.concatenate(ranks)


def _rank_by_popularity(endings: SessionEndings, top: int) -> Ids:
    """For each hit, the answer's rank from 0 among the most frequent items but its query."""
    queries, answers, counts = endings
    count_ranks = np.argsort(np.argsort(-counts, kind="stable"))
    ranks: Ids = count_ranks[answers] - (count_ranks[queries] < count_ranks[answers])
    return ranks[(ranks < top) & (counts[answers] > 0)]


def _compute_scores(ranks: Ids, total: int) -> tuple[float, float]:
    """The hit rate and the NDCG."""
    return 100 * len(ranks) / total, float(np.sum(1 / np.log2(ranks + 2))) / total
