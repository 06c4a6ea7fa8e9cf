from typing import Protocol, final, type_check_only

import numpy as np
from numpy.typing import NDArray

from w2v.training.negatives import Negatives
from w2v.training.row_cache import RowCache
from w2v.vectors.geometry import Matrix
from w2v.word2vec.huffman import HuffmanTree
from w2v.word2vec.inputs import TagRows, WordRows
from w2v.word2vec.losses import Loss
from w2v.word2vec.windows import WindowSource, WindowWorker

@type_check_only
class Layout(Protocol):
    @property
    def mode(self) -> str: ...
    @property
    def hidden_size(self) -> int: ...

@final
class UnpaddedWordRows(WordRows):
    def __init__(
        self, cache: RowCache, frozen: NDArray[np.bool_], capacity: int, vectors: Matrix
    ) -> None: ...

@final
class DocumentWorker(WindowWorker):
    def __init__(
        self,
        cache: RowCache,
        inputs: WordRows,
        losses: list[Loss],
        text: WindowSource,
        tags: TagRows,
        layout: Layout,
    ) -> None: ...

@final
class VectorInferrer:
    @property
    def hidden_size(self) -> int: ...
    def __init__(
        self,
        layout: Layout,
        keep_thresholds: NDArray[np.uint32],
        negatives: Negatives | None,
        tree: HuffmanTree | None,
    ) -> None: ...
    def train_vector(
        self,
        result: NDArray[np.float32],
        words: list[int],
        rates: list[float],
        seed: int,
        word_vectors: Matrix,
        context: Matrix | None,
        tree: Matrix | None,
    ) -> None: ...
