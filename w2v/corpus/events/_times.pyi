import numpy as np
from numpy.typing import NDArray

def extract_times_of_day(text: bytearray, offsets: NDArray[np.int32]) -> NDArray[np.int64]: ...
