from w2v.training.row_cache import RowCache
from w2v.training.sentences import ChunkSentences
from w2v.training.worker import Worker
from w2v.word2vec.losses import Loss

class FastSent(Worker):
    def __init__(self, cache: RowCache, text: ChunkSentences, loss_function: Loss) -> None: ...
