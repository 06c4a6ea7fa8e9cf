"""Neural layers and their training loop, for the language models and the tagger."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
