from typing import final

import numpy as np
from numpy.typing import NDArray

from w2v.items.sessions import Items, Offsets, Sessions
from w2v.vectors.geometry import Matrix

def sum_unit_vectors(sessions: Sessions, rows: Matrix, scales: Matrix) -> Matrix: ...
def compute_sparse_features(
    sessions: Sessions,
    pair_offsets: Offsets,
    neighbors: Items,
    pair_features: Matrix,
    repeat_rates: Matrix,
    required: Items,
) -> tuple[Offsets, Items, Matrix]: ...

@final
class TopItems:
    def __init__(
        self,
        top: int,
        scales: Matrix,
        priors: Matrix,
        starts: Offsets,
        candidates: Items,
        bonuses: Matrix,
    ) -> None: ...
    def add_block(self, sessions: NDArray[np.intp], products: Matrix, first: int) -> Matrix: ...
    def write(self, rows: NDArray[np.int64], scores: Matrix) -> None: ...
