"""`Recommender`: the next items for a session, by name."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from w2v.errors import require
from w2v.io import Location
from w2v.io.table_output import INTEGER, TEXT, write_table
from w2v.items.ranker import COSINE_WEIGHTS, Ranker
from w2v.items.sessions import Items, Sessions
from w2v.items.training import SKETCH, WEIGHTS, Model, read_item_tensors, unpack_cooccurrences
from w2v.vectors import WordVectors
from w2v.vectors.blocks import split_row_blocks
from w2v.vectors.search.index import Matches, compute_batch_size
from w2v.vectors.search.queries import require_list

type Mask = NDArray[np.bool_]

TABLE_COLUMNS = frozendict(query=TEXT, rank=INTEGER, item=TEXT, score="%.6f")


class Recommendation(NamedTuple):
    item: str
    score: float


class Recommendations(NamedTuple):
    results: list[Recommendation]  # best first
    unknown: list[str]  # the session's items that were skipped


class Recommender:
    """Ranks by the co-occurrences and the weights that `model` has, or else by cosine alone."""

    def __init__(self, model: Model | WordVectors) -> None:
        self.vectors = model if isinstance(model, WordVectors) else model.vectors()
        tensors = read_item_tensors(model)
        self.has_cooccurrences, self.sketch = WEIGHTS in tensors, tensors.get(SKETCH)
        cooccurrences = unpack_cooccurrences(tensors, len(self.vectors))
        single_item_weights, weights = tensors.get(WEIGHTS, [COSINE_WEIGHTS] * 2)
        self._ranker = Ranker(self.vectors, cooccurrences, weights)
        self._single_item_ranker = self._ranker.replace_weights(single_item_weights)

    @classmethod
    def load(cls, location: Location, limit: int | None = None) -> Self:
        """Read a saved model or any vector file, or only its first `limit` rows."""
        return cls(WordVectors.load(location, limit))

    def recommend(
        self,
        session: Iterable[str],
        top: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        exclude_seen: bool = False,
    ) -> Recommendations:
        """The `top` next items for `session`, whose oldest item is first.

        Its last known item is never a result, and with `exclude_seen` none of its items is.
        A session without a known item gets the most frequent items.
        """
        (answer,) = self.recommend_many(
            [session], top, candidates=candidates, exclude_seen=exclude_seen
        )
        return answer

    def recommend_many(
        self,
        sessions: Iterable[Iterable[str]],
        top: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        exclude_seen: bool = False,
    ) -> list[Recommendations]:
        """`recommend` for each session, in less time than separate calls take."""
        known_rows: list[list[int]] = []
        unknown_items = []
        for session in sessions:
            require_list(session)
            rows = [(item, self.vectors.row(item)) for item in session]
            known_rows.append([row for _, row in rows if row is not None])
            unknown_items.append(list(dict.fromkeys(item for item, row in rows if row is None)))
        batch, is_allowed = Sessions.from_lists(known_rows), self._build_mask(candidates)
        matches = self.rank_rows(batch, top, is_allowed, exclude_seen)
        lists = self.vectors._list_neighbors(*matches, -np.inf)
        return [
            Recommendations(list(map(Recommendation._make, results)), unknown)
            for results, unknown in zip(lists, unknown_items, strict=True)
        ]

    def save_table(
        self,
        location: Location,
        top: int = 10,
        *,
        candidates: Iterable[str] | None = None,
        default_format: str = "tsv",
    ) -> None:
        """Write the `top` results for each item as a session of its own, as `write_table` does."""
        require(top >= 1, t"`top` must be at least 1")
        items, is_allowed = np.flatnonzero(self._ranker.is_item), self._build_mask(candidates)
        names = np.array(self.vectors.spellings, object)

        def generate_rows(block: slice) -> Iterator[tuple[Any, ...]]:
            queries = items[block].astype(np.int32)
            sessions = Sessions(queries, np.arange(len(queries) + 1))
            rows, scores = self.rank_rows(sessions, top, is_allowed)
            found = lines, ranks = np.nonzero(rows >= 0)
            columns = names[queries[lines]], ranks + 1, names[rows[found]], scores[found]
            return zip(*(column.tolist() for column in columns), strict=True)

        blocks = split_row_blocks(len(items), 1, compute_batch_size(min(top, len(names))))
        rows = chain.from_iterable(map(generate_rows, blocks))
        write_table(location, TABLE_COLUMNS, rows, default_format=default_format)

    def rank_rows(
        self,
        sessions: Sessions,
        top: int,
        is_allowed: Mask | None = None,
        exclude_seen: bool = False,
        answers: Items | None = None,
    ) -> Matches:
        """`recommend_many`, with rows in place of items. For `answers`, see `Ranker.rank_items`."""
        require(top >= 1, t"`top` must be at least 1")
        top, lengths = min(top, len(self.vectors)), sessions.lengths
        shape = len(sessions), top
        rows, scores = np.full(shape, -1), np.full(shape, -np.inf, np.float32)
        if (is_empty := lengths == 0).any():
            popular, shares = self._popular_items
            best = np.s_[:top] if is_allowed is None else np.flatnonzero(is_allowed[popular])[:top]
            count = len(popular[best])
            rows[is_empty, :count], scores[is_empty, :count] = popular[best], shares[best]
        for ranker, mask in (self._single_item_ranker, lengths == 1), (self._ranker, lengths > 1):
            if mask.any():
                part = sessions.select_sessions(mask)
                options = is_allowed, exclude_seen, None if answers is None else answers[mask]
                rows[mask], scores[mask] = ranker.rank_items(part, top, *options)
        return Matches(rows, scores)

    @cached_property
    def _popular_items(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The rows by descending count, and their fractions of all counts. Ties keep the order."""
        rows, counts = np.flatnonzero(self._ranker.is_item), self.vectors.counts
        counts = np.zeros(len(rows), np.int64) if counts is None else np.asarray(counts)[rows]
        order = np.argsort(-counts, kind="stable")
        return rows[order], counts[order] / max(int(counts.sum()), 1)

    def _build_mask(self, candidates: Iterable[str] | None) -> Mask | None:
        if candidates is None:
            return None
        mask = np.zeros(len(self.vectors), bool)
        mask[self.vectors.rows(candidates)] = True
        return mask
