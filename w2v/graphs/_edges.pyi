from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

def split_edges(
    block: bytes,
    delimiter: int,
    is_quoted: bool,
    columns: Sequence[int],
    column_count: int,
    header_line: bytes,
    allows_marks: bool,
) -> tuple[bytes, NDArray[np.float64]] | None: ...
