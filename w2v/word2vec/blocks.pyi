from w2v.training.row_cache import RowCache
from w2v.word2vec.inputs import PositionWeights, TagRows, WordRows
from w2v.word2vec.losses import Loss
from w2v.word2vec.plan import TrainingPlan
from w2v.word2vec.windows import WindowSource, WindowWorker

class BlockWorker(WindowWorker): ...

class CbowBlocks(BlockWorker):
    def __init__(
        self,
        cache: RowCache,
        inputs: WordRows,
        losses: list[Loss],
        text: WindowSource,
        plan: TrainingPlan,
        positions: PositionWeights | None,
        tags: TagRows | None = None,
    ) -> None: ...

class SkipGramBlocks(BlockWorker):
    def __init__(
        self,
        cache: RowCache,
        inputs: WordRows,
        losses: list[Loss],
        text: WindowSource,
        plan: TrainingPlan,
    ) -> None: ...
