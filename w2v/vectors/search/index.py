"""`VectorIndex`: exact cosine search over the rows of a matrix, which have no keys.

The query vectors of a batch are the unit vectors of its distinct terms. For each block of rows, one
matrix product gives all dot products, and each query combines those of its own terms. Thousands of
analogy questions use only a few hundred words, and so cost little more than those.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import cached_property
from mmap import mmap
from sys import getrefcount
from threading import get_ident
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from w2v.errors import require
from w2v.runtime.resources import get_memory_limit
from w2v.runtime.threads import limit_blas_threads, parallel_map
from w2v.vectors.blocks import parallel_for, split_row_blocks
from w2v.vectors.geometry import FileRows, Matrix, RowSource, compute_row_norms, invert_norms
from w2v.vectors.search._ranking import Batch, Ranking
from w2v.vectors.search.kernel import (
    compute_dot_products,
    filter_candidates,
    measure_rows,
    quantize_rows,
)
from w2v.vectors.search.queries import Method, Query

# Row numbers in ascending order. A range is searched in place, and other rows are copied out.
Candidates = NDArray[np.int64] | range

METHODS = get_args(Method)
COSMUL_EPSILON = 0.001
MAX_BATCH_QUERIES = 4096
MAX_BATCH_MATCHES = 1 << 20
BLOCK_VALUES = 1 << 21
MIN_PARALLEL_VALUES = 1 << 23  # below this, a few query vectors finish before threads start
MAX_KERNEL_VECTORS = 6  # above this, BLAS is faster than our kernel although it repacks the rows
COPY_COST = 4  # searching a copied row takes this many times as long as one in place

MIN_QUANTIZED_VALUES = 1 << 21  # a smaller matrix fits in the CPU cache, and gains nothing
QUANTIZATION_COST = 2  # building the quantized index costs about this many full searches
CODE_ALIGNMENT = 16  # rows of codes are padded to whole vector registers
BLOCK_CODES = 1 << 25  # a smaller block finishes before a second thread starts


class Matches(NamedTuple):
    """A line for each query, best first, padded with row -1 and score -inf."""

    rows: NDArray[np.int64]
    scores: Matrix


def compute_batch_size(top: int) -> int:
    """The number of queries to search at once."""
    return max(1, min(MAX_BATCH_QUERIES, MAX_BATCH_MATCHES // top))


def to_candidates(rows: NDArray[np.int64]) -> Candidates:
    if not (rows[1:] > rows[:-1]).all():
        rows, _ = np.unique(rows, return_counts=True)  # with counts it sorts; its hashing is slow
    are_adjacent = len(rows) and rows[-1] - rows[0] < len(rows)
    return range(rows[0], rows[-1] + 1) if are_adjacent else rows


class QuantizedIndex:
    """An int8 copy of the rows, which rules most of them out of a single query's search.

    One query is bound by memory bandwidth, so reading a quarter of the bytes beats BLAS. The
    rounding error is bounded and the remaining rows are searched in float32, so no result changes.
    """

    def __init__(self, rows: RowSource, scales: Matrix) -> None:
        row_count, size = rows.shape
        self._codes = codes = np.zeros((row_count, size + -size % CODE_ALIGNMENT), np.int8)
        self._steps = steps = np.empty(row_count, np.float32)
        parallel_for(
            lambda block: quantize_rows(rows[block], scales[block], codes[block], steps[block]),
            split_row_blocks(row_count, size),
        )

    def select_candidates(self, vector: Matrix, rows: range, top: int) -> NDArray[np.int64]:
        """An ascending subset of `rows`, which includes the `top` nearest to `vector`."""
        codes, steps = self._codes[rows.start : rows.stop], self._steps[rows.start : rows.stop]

        def filter_block(block: slice) -> NDArray[np.int64]:
            start: int = rows.start + block.start
            return start + filter_candidates(vector, codes[block], steps[block], top)

        blocks = split_row_blocks(len(codes), codes.shape[1], BLOCK_CODES)
        return np.concatenate(list(parallel_map(filter_block, blocks)))


class _Cache:
    """What is derived from the rows. It is replaced as a whole, which is safe during a search."""

    norms: NDArray[np.float64] | None = None
    scales: Matrix | None = None  # 1 / norms
    quantized: QuantizedIndex | None = None
    is_read_only = False  # if so, the matrix may be shared, and its owner may make it writable
    # The rows searched without `norms`, and without `quantized`. Each is built once it pays off.
    uncached_row_count = unquantized_row_count = 0


class VectorIndex:
    """Searches a matrix, which is not copied if it is C-contiguous float32.

    With `detect_writes`, norms and the quantized index are cached only while no other writable
    reference to the matrix exists. Until then, each search checks the norms of the rows that it
    reads. Without it, the caller must build a new index after a write.
    """

    rows: RowSource  # read-only; neither it nor its views count as references to the matrix

    def __init__(self, rows: RowSource, detect_writes: bool = True) -> None:
        self._detect_writes = detect_writes
        self._set_rows(rows)

    def _set_rows(self, rows: RowSource) -> None:
        if not isinstance(rows, FileRows):
            matrix = np.require(rows, np.float32, ["C", "ALIGNED", "ENSUREARRAY"])
            rows = np.asarray(matrix.data.toreadonly())
        self.rows, self._cache = rows, _Cache()

    def __len__(self) -> int:
        return len(self.rows)

    def get_matrix(self) -> Matrix:
        """The matrix itself, which the caller may write to. Rows in a file are first copied."""
        if isinstance(self.rows, FileRows):
            self._set_rows(np.require(self.rows[:], requirements="W"))
        matrix: Matrix = _get_base(_get_base(self.rows))
        if matrix.flags.writeable or not self._cache.is_read_only:
            self._cache = _Cache()
        return matrix

    @property
    def norms(self) -> NDArray[np.float64]:
        if (cache := self._get_cache()).norms is not None:
            return cache.norms
        is_shared, norms = self._is_shared(), compute_row_norms(self.rows)
        if not is_shared:
            cache.is_read_only = self._is_shared(include_read_only=True)
            cache.scales, cache.norms = invert_norms(norms), norms
        return norms

    def search(
        self,
        queries: Sequence[Query],
        top: int = 10,
        method: Method = "add",
        candidates: Candidates | None = None,
        *,
        excluded: Iterable[int] = (),
        epsilon: float = COSMUL_EPSILON,
        resolve_term: Callable[[Any], Any] | None = None,
    ) -> Matches:
        """The `top` rows for each query, apart from `excluded`. Earlier rows win ties.

        A term is a row number or a vector, or else `resolve_term` converts it to one.
        """
        require(top >= 1, t"`top` must be at least 1")
        require(method in METHODS, t"`method` must be add or mul")
        candidates = range(len(self)) if candidates is None else candidates
        shape, step, multiply = (len(queries), top), compute_batch_size(top), method == "mul"
        rows, scores = np.empty(shape, np.int64), np.empty(shape, np.float32)
        for start in range(0, len(queries), step):
            part = slice(start, start + step)
            batch = Batch(queries[part], self.rows, multiply, epsilon, excluded, resolve_term)
            self._rank_rows(batch, top, candidates).write(rows[part], scores[part])
        return Matches(rows, scores)

    def compute_scores(
        self, query: Query, rows: range, method: Method = "add", epsilon: float = COSMUL_EPSILON
    ) -> Matrix:
        """The score of each of `rows`, the query's own among them."""
        batch = Batch([query], self.rows, method == "mul", epsilon)
        # For a single vector, BLAS needs no repacking and uses all cores.
        use_blas, cache = len(batch.query_vectors) == 1, self._update_cache(len(rows))
        block = slice(rows.start, rows.stop)
        return batch.score_first_query(*self._multiply_rows(batch, block, cache, use_blas))

    def _rank_rows(self, batch: Batch, top: int, candidates: Candidates) -> Ranking:
        cache, vector_count = self._update_cache(len(candidates)), len(batch.query_vectors)
        candidates = self._narrow_candidates(candidates, batch, top, cache)
        use_blas = vector_count > MAX_KERNEL_VECTORS
        rankings: dict[int, Ranking] = defaultdict(lambda: Ranking(batch, top))

        def rank_block(block: slice) -> None:
            part = candidates[block]
            rows = slice(part.start, part.stop) if isinstance(part, range) else part
            # Each thread gets its blocks in ascending order, and has its own ranking.
            rankings[get_ident()].add_rows(*self._multiply_rows(batch, rows, cache, use_blas), rows)

        in_place = isinstance(candidates, range) and isinstance(self.rows, np.ndarray)
        width = max(vector_count, self.rows.shape[1] * (1 if in_place else COPY_COST))
        is_serial = not use_blas and len(candidates) * width < MIN_PARALLEL_VALUES
        with limit_blas_threads() if use_blas else nullcontext():
            parallel_for(
                rank_block, split_row_blocks(len(candidates), width, BLOCK_VALUES), is_serial
            )
        ranking, *others = rankings.values() or [Ranking(batch, top)]
        for other in others:
            ranking.merge(other)
        return ranking

    def _multiply_rows(
        self, batch: Batch, indices: slice | NDArray[np.int64], cache: _Cache, use_blas: bool
    ) -> tuple[Matrix, Matrix]:
        """The dot products of the query vectors with these rows, and the rows' inverse norms."""
        vectors, rows = batch.query_vectors, self.rows[indices]
        if cache.scales is not None:
            products = vectors @ rows.T if use_blas else compute_dot_products(vectors, rows)
            return products, cache.scales[indices]
        if use_blas:
            measure_rows(rows, norms := np.empty(len(rows)))
            return vectors @ rows.T, invert_norms(norms)
        checksums, scales = (values[indices] for values in self._checked_scales)
        return compute_dot_products(vectors, rows, checksums, scales), scales

    @cached_property
    def _checked_scales(self) -> Matrix:
        """The `checksums` and `scales` that `compute_dot_products` keeps up to date."""
        return np.zeros((2, len(self)), np.float32)

    def _get_cache(self) -> _Cache:
        if self._cache.is_read_only and self._is_shared():
            self._cache = _Cache()
        return self._cache

    def _update_cache(self, searched_row_count: int) -> _Cache:
        if (cache := self._get_cache()).norms is None:
            cache.uncached_row_count += searched_row_count
            is_constant = isinstance(self.rows, FileRows) or not self._detect_writes
            if is_constant or (cache.uncached_row_count > len(self) and not self._is_shared()):
                _ = self.norms
        return cache

    def _narrow_candidates(
        self, candidates: Candidates, batch: Batch, top: int, cache: _Cache
    ) -> Candidates:
        """For a single query, the rows that the quantized index cannot rule out."""
        count, size = len(candidates), self.rows.shape[1]
        if count * size < MIN_QUANTIZED_VALUES or not isinstance(candidates, range):
            return candidates
        top += batch.excluded_count
        # A few times `top` rows remain.
        if not batch.is_single_cosine or top * COPY_COST * 16 > count:
            return candidates
        if cache.quantized is None:
            cache.unquantized_row_count += count
            if cache.scales is None or cache.unquantized_row_count <= QUANTIZATION_COST * len(self):
                return candidates
            cache.unquantized_row_count = 0
            if len(self) * size * 4 > get_memory_limit() / 2:
                return candidates
            cache.quantized = QuantizedIndex(self.rows, cache.scales)
        remaining = cache.quantized.select_candidates(batch.query_vectors[0], candidates, top)
        return remaining if len(remaining) * COPY_COST < count else candidates

    def _is_shared(self, include_read_only: bool = False) -> bool:
        """Whether other code could write to the matrix without calling `get_matrix`.

        Every view or tensor has a reference to an object in the matrix's chain of bases.
        """
        if isinstance(self.rows, FileRows) or not self._detect_writes:
            return False
        link, is_writable = _get_base(self.rows), False
        while _get_base(link) is not None:
            has_other_reference = getrefcount(_get_base(link)) > 2  # `link` and the argument
            link = _get_base(link)
            is_writable = link.flags.writeable if isinstance(link, np.ndarray) else is_writable
            if has_other_reference and (is_writable or include_read_only):
                return True
        # The memory of another library's object may have references that Python does not count.
        return is_writable and not isinstance(link, np.ndarray | mmap)


def _get_base(buffer: object) -> Any:
    if isinstance(buffer, memoryview):
        return buffer.obj
    return buffer.base if isinstance(buffer, np.ndarray) else None
