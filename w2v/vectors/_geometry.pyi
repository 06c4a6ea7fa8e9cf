import numpy as np
from numpy.typing import NDArray

def invert_norms(norms: NDArray[np.float64]) -> NDArray[np.float32]: ...
def normalize_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]: ...
def compute_row_cosines(
    first: NDArray[np.float32], second: NDArray[np.float32]
) -> NDArray[np.float32]: ...
def compute_weighted_sums(
    vectors: NDArray[np.float32],
    starts: NDArray[np.int64],
    rows: NDArray[np.int64],
    weights: NDArray[np.float32],
) -> NDArray[np.float32]: ...
def add_to_rows(
    sums: NDArray[np.float32],
    targets: NDArray[np.uint32],
    vectors: NDArray[np.float32],
    rows: NDArray[np.int64],
) -> None: ...
