from typing import final

import numpy as np
from numpy.typing import NDArray

from w2v.sentences.settings import SentenceSettings
from w2v.training.row_cache import RowCache
from w2v.training.sentences import ChunkSentences
from w2v.training.worker import Worker

@final
class SiameseCbow(Worker):
    def __init__(
        self,
        cache: RowCache,
        text: ChunkSentences,
        settings: SentenceSettings,
        rate_scales: NDArray[np.float32],
    ) -> None: ...
