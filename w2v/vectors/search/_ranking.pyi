from collections.abc import Callable, Iterable
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from w2v.vectors.geometry import Matrix, RowSource
from w2v.vectors.search.queries import Query

@final
class Batch:
    query_vectors: Matrix
    excluded_count: int
    is_single_cosine: bool
    def __init__(
        self,
        queries: Iterable[Query],
        source: RowSource,
        multiply: bool,
        epsilon: float,
        excluded: Iterable[int] = (),
        resolve_term: Callable[[Any], Any] | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    def score_first_query(self, products: Matrix, scales: Matrix) -> Matrix: ...

@final
class Ranking:
    def __init__(self, batch: Batch, top: int) -> None: ...
    def add_rows(
        self, products: Matrix, scales: Matrix, rows: slice | NDArray[np.int64]
    ) -> None: ...
    def merge(self, other: Ranking) -> None: ...
    def write(self, rows: NDArray[np.int64], scores: Matrix) -> None: ...
