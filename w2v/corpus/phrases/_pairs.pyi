from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

class PairTable:
    @property
    def size(self) -> int: ...
    @property
    def slots(self) -> NDArray[np.void]: ...
    def __init__(self, check_growth: Callable[[int, int], None] | None = None) -> None: ...
    def set(self, left: int, right: int, value: int) -> None: ...
    def count(
        self,
        ids: NDArray[np.uint32],
        counts: NDArray[np.float32],
        partner_limits: NDArray[np.float32],
        partition: int,
        partition_count: int,
    ) -> None: ...
    def look_up_pairs(self, ids: NDArray[np.uint32]) -> NDArray[np.uint32]: ...
