import numpy as np
from numpy.typing import NDArray

from w2v.training.row_cache import RowCache
from w2v.training.worker import Worker

class RankCache(RowCache):
    def __init__(
        self,
        matrix: NDArray[np.float32],
        worker: Worker,
        damping: NDArray[np.float32],
        rate_multiplier: float = 1,
    ) -> None: ...
    def pack_changes(self, rows: NDArray[np.int32], changes: NDArray[np.uint16]) -> None: ...
    def find_changed(self, rows: NDArray[np.int32], changed: NDArray[np.uint8]) -> None: ...
    def merge_changes(
        self,
        rows: NDArray[np.int32],
        changes: NDArray[np.uint16],
        indices: NDArray[np.intp],
        merged: NDArray[np.uint16],
        is_written: NDArray[np.uint8],
    ) -> None: ...
    def apply_merged(
        self,
        sent: NDArray[np.uint16],
        rows: NDArray[np.int32],
        merged: NDArray[np.uint16],
        indices: NDArray[np.intp],
    ) -> None: ...
