import numpy as np
from numpy.typing import NDArray

from w2v.vectors._word_list import WordList
from w2v.vectors.formats.layout import Layout

class TextSyntax:
    def __init__(self, layout: Layout, verbatim: bool = False) -> None: ...
    def find_rows(
        self, data: memoryview, words: WordList, spans: NDArray[np.int64], line: int
    ) -> tuple[int, int, int]: ...
    def parse_rows(
        self, data: memoryview, spans: NDArray[np.int64], vectors: NDArray[np.float32 | np.float64]
    ) -> int | None: ...

def find_binary_rows(
    data: memoryview,
    words: WordList,
    spans: NDArray[np.int64],
    size: int,
    newlines: bool,
    verbatim: bool = False,
) -> tuple[int, int, bool]: ...
def find_dictionary_entries(
    data: memoryview, words: WordList, limit: int, counts: NDArray[np.int64]
) -> tuple[int, int]: ...
def copy_binary_rows(
    data: memoryview, spans: NDArray[np.int64], vectors: NDArray[np.float32]
) -> None: ...
def read_binary_rows(
    descriptor: int, starts: NDArray[np.int64], vectors: NDArray[np.float32]
) -> bool: ...
def format_rows(
    words: WordList,
    first: int,
    vectors: NDArray[np.float32],
    binary: bool,
    trailing_space: bool,
    verbatim: bool = False,
) -> memoryview: ...
