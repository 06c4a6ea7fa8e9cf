import numpy as np
from numpy.typing import NDArray

from w2v.training.shuffle import ShuffleBuffer
from w2v.training.worker import Worker

class ChunkExecutor:
    workers: list[Worker]
    thread_count: int
    def __init__(self, workers: list[Worker], thread_count: int) -> None: ...
    def set_buffer(
        self,
        buffer: ShuffleBuffer,
        rates: NDArray[np.float32],
        first_chunk: int,
        seed: int,
        epoch: int,
    ) -> None: ...
    def stop(self) -> None: ...
    @property
    def finished_chunk_count(self) -> int: ...
    def run_thread(self, thread: int) -> None: ...

class HogwildExecutor(ChunkExecutor): ...

class SynchronousExecutor(ChunkExecutor):
    def __init__(self, workers: list[Worker], thread_count: int, row_count: int) -> None: ...

class GatherExecutor(ChunkExecutor):
    def set_tables(
        self, tables: list[tuple[int, NDArray[np.float32], NDArray[np.float32] | None]]
    ) -> None: ...
