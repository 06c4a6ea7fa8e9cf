from typing import final

import numpy as np
from numpy.typing import NDArray

from w2v.training.schedule import HotRows

class RowCache:
    def __init__(
        self, matrix: NDArray[np.float32], capacity: int, damping: NDArray[np.float32]
    ) -> None: ...
    def weight_merges(
        self, saturation: NDArray[np.float32], worker_count: float, initial_rate: float
    ) -> None: ...
    def use_adagrad(self, size: int) -> None: ...

@final
class HogwildCache(RowCache):
    @property
    def merge_count(self) -> int: ...
    def __init__(self, matrix: NDArray[np.float32], hot_rows: HotRows) -> None: ...

@final
class SynchronousCache(RowCache):
    def __init__(
        self, matrix: NDArray[np.float32], capacity: int, damping: NDArray[np.float32]
    ) -> None: ...
