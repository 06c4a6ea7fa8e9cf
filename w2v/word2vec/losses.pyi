from w2v.training.negatives import Negatives
from w2v.training.row_cache import RowCache
from w2v.word2vec.huffman import HuffmanTree

class Loss:
    def __init__(self, cache: RowCache, first_row: int) -> None: ...

class NegativeSampling(Loss):
    def __init__(
        self, cache: RowCache, first_row: int, negatives: Negatives, capacity: int
    ) -> None: ...
    def reserve_outputs(self, count: int) -> None: ...

class FreshNegatives(NegativeSampling): ...
class PooledNegatives(NegativeSampling): ...

class BatchNegatives(PooledNegatives):
    def __init__(
        self, cache: RowCache, first_row: int, negatives: Negatives, capacity: int, clip: float
    ) -> None: ...

class HierarchicalSoftmax(Loss):
    def __init__(
        self, cache: RowCache, first_row: int, tree: HuffmanTree, top_levels: int, capacity: int
    ) -> None: ...

class FullSoftmax(Loss):
    def __init__(self, cache: RowCache, first_row: int, word_count: int) -> None: ...
