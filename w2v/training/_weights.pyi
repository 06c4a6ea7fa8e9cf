import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

def move_table(
    owner: dict[str, Any], name: str, target: NDArray[np.float32], pages: mmap.mmap
) -> NDArray[np.float32]: ...
