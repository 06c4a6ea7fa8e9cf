"""Reads an encoded corpus by lines, and holds out the tokens at their ends."""

from collections.abc import Iterator
from typing import override

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.encoded import EncodedCorpus, Ids
from w2v.corpus.tokens import LINE_END, MARK_COUNT


def read_line_blocks(corpus: EncodedCorpus) -> Iterator[Ids]:
    """All ids in order, in blocks that end with a line's mark."""
    pending: list[Ids] = []
    for block in corpus.read_blocks():
        if len(marks := np.flatnonzero(block < MARK_COUNT)):
            yield np.concatenate([*pending, block[: marks[-1] + 1]])
            pending, block = [], block[marks[-1] + 1 :]
        pending.append(block)


def has_line_of_length(corpus: EncodedCorpus, min_length: int) -> bool:
    """Whether any line has at least `min_length` tokens. Reading stops at the first."""
    open_length = 0
    for block in corpus.read_blocks():
        marks = np.flatnonzero(block < MARK_COUNT)
        lengths = np.diff(marks, prepend=-1 - open_length, append=len(block)) - 1
        if int(lengths.max()) >= min_length:
            return True
        open_length = int(lengths[-1])
    return False


def remove_last_tokens(corpus: EncodedCorpus, count: int) -> None:
    """Rewrite `corpus` without the last `count` tokens of each line."""

    def filter_block(ids: Ids) -> Ids:
        marks = np.flatnonzero(ids < MARK_COUNT)
        distances = np.repeat(marks, np.diff(marks, prepend=-1)) - np.arange(len(ids))
        return ids[(distances == 0) | (distances > count)]

    corpus.rewrite(map(filter_block, read_line_blocks(corpus)), corpus.word_counts.string_pool)


class MaskedCorpus(EncodedCorpus):
    """A view of `corpus` with a line end at each of the ascending `positions`."""

    def __init__(self, corpus: EncodedCorpus, positions: NDArray[np.int64]) -> None:
        super().__init__(corpus._file, corpus.word_counts)
        self._positions = positions

    @override
    def read_into(self, start: int, out: Ids) -> None:
        super().read_into(start, out)
        first, stop = self._positions.searchsorted([start, start + len(out)])
        out[self._positions[first:stop] - start] = LINE_END
