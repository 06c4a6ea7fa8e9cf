import numpy as np
from numpy.typing import NDArray

def compute_weighted_means(
    tokens: NDArray[np.int32],
    vectors: NDArray[np.float32],
    weights: NDArray[np.float32],
    extra_vectors: NDArray[np.float32],
    extra_weights: NDArray[np.float32],
    direction: NDArray[np.float32] | None = None,
    sublinear: bool = False,
    unit: bool = False,
    out: NDArray[np.float32] | None = None,
) -> tuple[NDArray[np.float32], int, int, int]: ...
