import numpy as np
from numpy.typing import NDArray

from w2v.items.sessions import Items, Offsets, Sessions

def gather_windows(sessions: Sessions, first: int, cursors: Offsets, windows: Items) -> None: ...
def select_strongest(
    windows: Items,
    starts: Offsets,
    first: int,
    base: object,
    max_neighbors: int,
    backward_weight: float,
) -> tuple[Offsets, Items, NDArray[np.float32]]: ...
def rank_answers(
    sessions: Sessions,
    answers: Items,
    table: object,
    strengths: NDArray[np.floating],
    tie_ranks: NDArray[np.intp],
) -> NDArray[np.int64]: ...
