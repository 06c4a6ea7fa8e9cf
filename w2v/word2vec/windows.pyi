from typing import Protocol, type_check_only

import numpy as np
from numpy.typing import NDArray

from w2v.training.row_cache import RowCache
from w2v.training.worker import Worker
from w2v.word2vec.inputs import PositionWeights, TagRows, WordRows
from w2v.word2vec.losses import Loss

@type_check_only
class WindowSource(Protocol):
    id_map: NDArray[np.int32]
    keep_thresholds: NDArray[np.uint32]
    window: int
    fixed_window: bool
    decay: NDArray[np.float32]
    min_decay: float
    first_context_row: int

class WindowWorker(Worker):
    def __init__(
        self,
        cache: RowCache,
        inputs: WordRows,
        losses: list[Loss],
        text: WindowSource,
        positions: PositionWeights | None = None,
        tags: TagRows | None = None,
    ) -> None: ...

class ClassicSkipGram(WindowWorker): ...
class Cbow(WindowWorker): ...

class SkipGram(WindowWorker):
    def __init__(
        self,
        cache: RowCache,
        inputs: WordRows,
        losses: list[Loss],
        text: WindowSource,
        tile_inputs: int,
    ) -> None: ...

class WeightedCbow(Cbow): ...
