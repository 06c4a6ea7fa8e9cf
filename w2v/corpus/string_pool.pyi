from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from w2v.corpus._words import WordTable

MARKS_POOL: bytes

def find_word_offsets(pool: bytes) -> NDArray[np.int64]: ...
def select_words(
    pool: bytes, ids: NDArray[np.intp], starts: NDArray[np.int64] | None = None
) -> bytes: ...
def get_words(pool: bytes, ids: NDArray[np.intp]) -> list[str]: ...
def add_pool(table: WordTable, pool: bytes) -> NDArray[np.uint32]: ...
def split_pool(pool: bytes) -> Iterator[bytes]: ...
def write_words(
    ids: NDArray[np.uint32],
    pool: bytes,
    starts: NDArray[np.int64],
    text: memoryview,
    mark_count: int,
) -> tuple[int, int]: ...
def renumber(
    ids: NDArray[np.uint32], new_ids: NDArray[np.int32], counts: NDArray[np.int64], id_count: int
) -> int: ...
def measure_tokens(pool: bytes | memoryview, counts: NDArray[np.int64]) -> NDArray[np.int64]: ...
