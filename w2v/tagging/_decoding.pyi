import numpy as np
from numpy.typing import NDArray

def best_valid_tags(
    scores: NDArray[np.float32], lengths: NDArray[np.int64]
) -> NDArray[np.int32]: ...
