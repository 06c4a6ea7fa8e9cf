import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float32]
_Codes = NDArray[np.int8]

def compute_dot_products(
    vectors: _Floats, rows: _Floats, checksums: _Floats | None = None, scales: _Floats | None = None
) -> _Floats: ...
def measure_rows(rows: _Floats, norms: NDArray[np.float64]) -> None: ...
def measure_binary_rows(
    data: memoryview, spans: NDArray[np.int64], norms: NDArray[np.float64], size: int
) -> None: ...
def quantize_rows(rows: _Floats, scales: _Floats, codes: _Codes, steps: _Floats) -> None: ...
def filter_candidates(
    query: _Floats, codes: _Codes, steps: _Floats, top: int
) -> NDArray[np.int64]: ...
