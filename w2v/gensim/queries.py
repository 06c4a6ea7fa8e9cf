"""The part of `KeyedVectors` that compares keys and finds their neighbours."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy import optimize, sparse, spatial

from w2v.gensim.keyed_rows import (
    REAL,
    Key,
    KeyedRows,
    Vector,
    get_float_dtype,
    normalize_matrix,
    normalize_vector,
)
from w2v.vectors import Method, Query, compute_row_cosines

COSMUL_EPSILON = 1e-6  # w2v's own 3CosMul has 0.001

# A list of (key, score), or with topn=None an array of every row's score.
Ranked = Any


class Queries(KeyedRows):
    def get_mean_vector(
        self,
        keys: Iterable[Any],
        weights: ArrayLike | None = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> Vector:
        """The weighted mean of keys and vectors. A vector is taken without normalization."""
        if not (keys := list(keys)):
            raise ValueError("a mean needs at least one key or vector")
        factors = [1.0] * len(keys) if weights is None else np.asarray(weights, float).tolist()
        if len(factors) != len(keys):
            raise ValueError(f"there are {len(keys)} keys and {len(factors)} weights")
        if ignore_missing:
            known = [i for i, key in enumerate(keys) if isinstance(key, np.ndarray) or key in self]
            if len(known) < len(keys):
                keys, factors = [keys[i] for i in known], [factors[i] for i in known]
        rows = self._stack_vectors(keys, pre_normalize)
        if rows.shape[1:] != (size := self._vectors.shape[1],):
            raise ValueError(f"expected vectors of {size} values, found shape {rows.shape[1:]}")
        dtype = get_float_dtype(self._vectors)
        total: Vector = np.array(factors, dtype).dot(rows).astype(dtype, copy=False)
        if post_normalize:
            return normalize_vector(total).astype(REAL, copy=False)
        if isinstance(weights, np.ndarray):
            total = total.astype(np.promote_types(dtype, weights.dtype), copy=False)
        return total / (sum(map(abs, factors)) or 1)

    def _list_terms(self, terms: Any) -> list[Any]:
        if terms is None or type(terms) is list:
            return terms or []
        is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind in "fiub"
        return [terms] if is_vector or self._is_one_key(terms) else list(terms)

    def _list_weighted_terms(self, terms: Any, weight: float) -> list[tuple[Any, float]]:
        return [
            (term, weight)
            if isinstance(term, np.ndarray) or self._is_one_key(term)
            else (term[0], term[1])
            for term in self._list_terms(terms)
        ]

    def _find_rows(self, terms: Iterable[Any]) -> list[int]:
        rows = (self.get_index(term, -1) for term in terms if not isinstance(term, np.ndarray))
        return [row for row in rows if row >= 0]

    def _compute_scores(self, query: Query, rows: range, method: Method = "add") -> Vector:
        if not rows:
            return np.zeros(0, REAL)
        return self._get_vector_index().compute_scores(query, rows, method, COSMUL_EPSILON)

    def _rank_keys(self, query: Query, rows: range, topn: int | None, method: Method) -> Ranked:
        if topn is None:
            scores = self._compute_scores(query, rows, method)
            return scores.astype(np.promote_types(self._vectors.dtype, REAL), copy=False)
        if not rows:
            return []
        index = self._get_vector_index()
        top = min(int(topn), len(rows))
        best, scores = index.search([query], top, method, rows, epsilon=COSMUL_EPSILON)
        pairs = zip(best[0].tolist(), scores[0].tolist(), strict=True)
        return [(self.index_to_key[row], score) for row, score in pairs if row >= 0]

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Any = None,
    ) -> Ranked:
        """The keys nearest to the mean of the terms: keys, vectors, or (term, weight) pairs."""
        if topn is not None and topn < 1:
            return []
        pairs = self._list_weighted_terms(positive, 1) + self._list_weighted_terms(negative, -1)
        terms, weights = [term for term, _ in pairs], [weight for _, weight in pairs]
        mean = self.get_mean_vector(terms, weights, post_normalize=True, ignore_missing=False)
        if indexer is not None and topn is not None:
            return indexer.most_similar(mean, topn)
        part = slice(restrict_vocab) if restrict_vocab else slice(clip_start, clip_end or None)
        query = Query([mean], [1.0], self._find_rows(terms))
        return self._rank_keys(query, range(len(self))[part], topn, "add")

    def similar_by_key(
        self, key: Key, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Ranked:
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_word(
        self, word: Key, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Ranked:
        return self.similar_by_key(word, topn, restrict_vocab)

    def similar_by_vector(
        self, vector: ArrayLike, topn: int | None = 10, restrict_vocab: int | None = None
    ) -> Ranked:
        term = np.asarray(vector) if isinstance(vector, list) else vector
        return self.similar_by_key(term, topn, restrict_vocab)

    def most_similar_cosmul(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Ranked:
        """Rank by 3CosMul (Levy and Goldberg, 2014). A vector is taken without normalization."""
        if topn is not None and topn < 1:
            return []
        positive, negative = self._list_terms(positive), self._list_terms(negative)
        terms = positive + negative
        vectors = [self._as_vector(term, False) for term in terms]
        if not positive:
            raise ValueError("3CosMul needs at least one positive key or vector")
        query = Query(vectors, [1] * len(positive) + [-1] * len(negative), self._find_rows(terms))
        rows = range(len(self))[: restrict_vocab or None]
        if not any(isinstance(term, np.ndarray) for term in terms):
            return self._rank_keys(query, rows, topn, "mul")
        # The index would normalize the vectors.
        norms = [np.linalg.norm(term) if isinstance(term, np.ndarray) else 1 for term in terms]
        cosines = np.array([self._compute_scores(Query.near([v]), rows) for v in vectors])
        above, below = np.split((1 + cosines * np.c_[norms]) / 2, [len(positive)])
        scores = above.prod(axis=0) / (below.prod(axis=0) + COSMUL_EPSILON)
        if topn is None:
            return scores
        best = np.argsort(-scores, kind="stable")
        best = best[~np.isin(best, query.excluded)][: int(topn)]
        return [(self.index_to_key[row], float(scores[row])) for row in best.tolist()]

    def similarity(self, w1: Key, w2: Key) -> Any:
        return compute_cosine(self[w1], self[w2])

    def distance(self, w1: Key, w2: Key) -> Any:
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Sequence[Key], ws2: Sequence[Key]) -> Any:
        """The cosine of the two means. Unknown keys are left out."""
        if not (len(ws1) and len(ws2)):
            raise ZeroDivisionError("n_similarity needs a key in each list")
        return compute_cosine(
            *(self.get_mean_vector(keys, pre_normalize=False) for keys in (ws1, ws2))
        )

    @staticmethod
    def cosine_similarities(vector_1: ArrayLike, vectors_all: ArrayLike) -> Vector:
        vector, matrix = np.asarray(vector_1), np.asarray(vectors_all)
        cosines = normalize_matrix(matrix) @ normalize_vector(vector)
        return np.asarray(cosines)

    def distances(self, word_or_vector: Any, other_words: Iterable[Key] | None = ()) -> Vector:
        """One less the cosine with each of `other_words`, or without them with each row."""
        is_key = self._is_one_key(word_or_vector)
        vector = self.get_vector(word_or_vector) if is_key else np.asarray(word_or_vector)
        if others := [] if other_words is None else list(other_words):
            return 1 - self.cosine_similarities(vector, self[others])
        cosines = self._compute_scores(Query.near([vector]), range(len(self)))
        dtype = np.promote_types(get_float_dtype(vector), get_float_dtype(self._vectors))
        return 1 - cosines.astype(dtype, copy=False)

    def most_similar_to_given(self, key1: Key, keys_list: Sequence[Key]) -> Key:
        return max(keys_list, key=lambda key: self.similarity(key1, key))

    def closer_than(self, key1: Key, key2: Key) -> list[Key]:
        """The other keys that are nearer to `key1` than `key2` is."""
        distances, own = self.distances(key1), self.get_index(key1, -1)
        rows = np.flatnonzero(distances < distances[self.get_index(key2)]).tolist()
        return [self.index_to_key[row] for row in rows if row != own]

    words_closer_than = closer_than

    def rank(self, key1: Key, key2: Key) -> int:
        return len(self.closer_than(key1, key2)) + 1

    def relative_cosine_similarity(self, wa: Key, wb: Key, topn: int = 10) -> float:
        """The cosine as a fraction of the summed cosines of the `topn` neighbours of `wa`."""
        if not (neighbors := self.similar_by_key(wa, topn)):
            raise ValueError(f"{wa!r} has no neighbours to compare with")
        return float(self.similarity(wa, wb) / sum(score for _, score in neighbors))

    def rank_by_centrality(
        self, words: Iterable[Key], use_norm: bool = True
    ) -> list[tuple[Any, Key]]:
        """(score, key) for the known keys, the nearest to their mean first."""
        if not (known := [word for word in words if word in self]):
            raise ValueError("none of the words has a vector")
        rows = self._stack_vectors(known, use_norm).astype(REAL, copy=False)
        scores = zip(rows @ normalize_vector(rows.sum(axis=0)), known, strict=True)
        return sorted(scores, key=lambda pair: (pair[0], str(pair[1])), reverse=True)

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        return self.rank_by_centrality(words)[-1][1]

    def wmdistance(
        self, document1: Iterable[Key], document2: Iterable[Key], norm: bool = True
    ) -> float:
        """Word Mover's Distance (Kusner et al., 2015): the optimal transport cost between bags.

        It is infinite if a document has no known word.
        """
        bags = [Counter(key for key in keys if key in self) for keys in (document1, document2)]
        if not all(bags):
            return math.inf
        costs = spatial.distance.cdist(*([self.get_vector(k, norm) for k in bag] for bag in bags))
        sources, targets = costs.shape
        leaving = sparse.kron(sparse.eye_array(sources), np.ones((1, targets)))
        arriving = sparse.kron(np.ones((1, sources)), sparse.eye_array(targets))
        masses = [count / bag.total() for bag in bags for count in bag.values()]
        flows = sparse.vstack([leaving, arriving])
        return float(optimize.linprog(costs.ravel(), A_eq=flows, b_eq=masses).fun)


def compute_cosine(first: Vector, second: Vector) -> Any:
    if first.dtype == second.dtype == REAL and first.ndim == second.ndim == 1:
        rows = np.ascontiguousarray(first)[None], np.ascontiguousarray(second)[None]
        return compute_row_cosines(*rows)[0]
    first, second = (normalize_vector(part.ravel()).reshape(part.shape) for part in (first, second))
    return first @ second
