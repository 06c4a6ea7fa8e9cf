from typing import final

import numpy as np
from numpy.typing import NDArray

@final
class ChunkSentences:
    def __init__(
        self,
        id_map: NDArray[np.int32],
        keep_thresholds: NDArray[np.uint32],
        capacity: int,
        min_length: int = ...,
    ) -> None: ...

def cut_segments(
    blocks: NDArray[np.uint32], starts: NDArray[np.int64], margin: int, length: int, max_length: int
) -> NDArray[np.int64]: ...
