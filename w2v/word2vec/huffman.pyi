from typing import Self

import numpy as np
from numpy.typing import NDArray

class HuffmanTree:
    leaf_links: NDArray[np.int64]
    inner_links: NDArray[np.int64]
    depth: int
    levels: NDArray[np.int64]
    starts: NDArray[np.int64]
    nodes: NDArray[np.int32]
    labels: NDArray[np.uint8]
    def __init__(self, leaf_links: NDArray[np.int64], inner_links: NDArray[np.int64]) -> None: ...
    @classmethod
    def from_counts(cls, counts: NDArray[np.int64]) -> Self: ...
    def sum_subtrees(self, values: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def extend(self, counts: NDArray[np.int64], indices: NDArray[np.intp]) -> Self: ...
