from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class Graph:
    def __init__(
        self, capacities: NDArray[np.int64], is_weighted: bool, is_directed: bool
    ) -> None: ...
    def add_edges(self, nodes: NDArray[np.uint32], weights: NDArray[np.float64]) -> None: ...
    def finish_nodes(self, start: int, stop: int) -> None: ...
    def walk(
        self,
        starts: NDArray[np.uint32],
        length: int,
        p: float,
        q: float,
        seed: int,
        first_index: int,
    ) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]: ...

def shuffle_nodes(nodes: NDArray[np.uint32], seed: int, round_index: int) -> None: ...
def format_walks(
    walks: NDArray[np.uint32],
    lengths: NDArray[np.uint32],
    pool: bytes,
    offsets: NDArray[np.int64],
    prefix: bytes,
    suffix: bytes,
    separator_length: int,
) -> memoryview: ...
