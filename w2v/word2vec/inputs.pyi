from typing import Protocol, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from w2v.training.row_cache import RowCache
from w2v.word2vec.subwords import SubwordIds

class WordRows:
    def __init__(self, cache: RowCache, frozen: NDArray[np.bool_], capacity: int) -> None: ...

class AdagradRows(WordRows):
    def __init__(self, inner: WordRows, frozen: NDArray[np.bool_], capacity: int) -> None: ...

@final
class PositionWeights:
    def __init__(self, cache: RowCache, first_row: int, window: int, rate: float) -> None: ...

@final
class TagRows:
    def __init__(
        self,
        documents: tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]],
        vectors: NDArray[np.float32],
        rate_scales: NDArray[np.float32],
        capacity: int,
    ) -> None: ...

@type_check_only
class DeferredRows(Protocol):
    rows: NDArray[np.int32]
    periods: NDArray[np.int32]

@final
class SubwordRows(WordRows):
    def __init__(
        self,
        cache: RowCache,
        frozen: NDArray[np.bool_],
        capacity: int,
        subwords: SubwordIds,
        deferred: DeferredRows,
    ) -> None: ...
    def sync_all(self) -> None: ...
