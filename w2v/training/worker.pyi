from typing import final

from w2v.training.row_cache import RowCache

class Worker:
    loss: float
    prediction_count: int
    word_count: int
    def __init__(self, cache: RowCache) -> None: ...

@final
class RateSwitchedWorker(Worker):
    def __init__(self, first: Worker, second: Worker, rate: float) -> None: ...

@final
class MultiTaskWorker(Worker):
    def __init__(self, main: Worker, auxiliary: Worker, rate_scale: float) -> None: ...
