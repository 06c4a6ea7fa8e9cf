"""Batches of sessions, and the sketch that tells whether a model was trained on them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import EncodedCorpus
from w2v.corpus.lines import read_line_blocks
from w2v.corpus.tokens import MARK_COUNT

type Items = NDArray[np.int32]
type Offsets = NDArray[np.int64]
# Two rows: the smallest distinct hashes of some sessions in ascending order, and their counts.
type Sketch = NDArray[np.uint64]

SKETCH_SIZE = 1 << 14


@dataclass(frozen=True)
class Sessions:
    """Session s is `items[offsets[s]:offsets[s + 1]]`, oldest item first."""

    items: Items
    offsets: Offsets

    @classmethod
    def from_lists(cls, sessions: Sequence[Sequence[int]]) -> Self:
        items = np.fromiter(chain.from_iterable(sessions), np.int32)
        return cls(items, np.cumsum([0, *map(len, sessions)]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, block: slice) -> Self:
        offsets = self.offsets[block.start : block.stop + 1]
        return type(self)(self.items[offsets[0] : offsets[-1]], offsets - offsets[0])

    @property
    def lengths(self) -> Offsets:
        return np.diff(self.offsets)

    @property
    def ages(self) -> Offsets:
        """For each item, the number of later items in its session."""
        return np.repeat(self.offsets[1:] - 1, self.lengths) - np.arange(len(self.items))

    def get_items_at_age(self, age: int) -> Items:
        """One item of each session, or -1 if it is too short. Age 0 is the last item."""
        positions = np.where(self.lengths > age, self.offsets[1:] - 1 - age, -1)
        return np.append(self.items, np.int32(-1))[positions]

    def select_sessions(self, mask: NDArray[np.bool_]) -> Self:
        lengths = self.lengths
        return type(self)(self.items[mask.repeat(lengths)], np.append(0, lengths[mask].cumsum()))

    def select_items(self, mask: NDArray[np.bool_]) -> Self:
        return type(self)(self.items[mask], np.append(0, mask.cumsum())[self.offsets])

    def remove_last_items(self) -> Self:
        return self.select_items(self.ages > 0)

    def map_items(self, row_map: Items) -> Self:
        """Replace each item by its entry in `row_map`, and drop it if that is -1."""
        rows = row_map[self.items]
        return type(self)(rows, self.offsets).select_items(rows >= 0)


def read_sessions(corpus: EncodedCorpus) -> Iterator[Sessions]:
    """One session for each line, in the ids of `corpus`."""
    for ids in read_line_blocks(corpus):
        marks = np.flatnonzero(ids < MARK_COUNT)
        offsets = np.append(0, marks - np.arange(len(marks)))
        yield Sessions(ids[ids >= MARK_COUNT].view(np.int32), offsets)


def compute_sketch(batches: Iterable[Sessions]) -> Sketch:
    """The sketch of the sessions of two or more items. Their order does not matter."""
    sketch = np.empty((2, 0), np.uint64)
    for batch in batches:
        sessions = batch.select_sessions(batch.lengths > 1)
        # The finalizer of SplitMix64, on each pair of an age and an item.
        values: NDArray[Any] = (sessions.ages << 32 | sessions.items + 1).astype(np.uint64)
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            values = (values ^ values >> shift) * np.uint64(factor)
        hashes = np.add.reduceat(values, sessions.offsets[:-1])
        sketch = merge_sketches(sketch, np.stack([hashes, np.ones_like(hashes)]), np.add)
    return sketch


def merge_sketches(first: Sketch, second: Sketch, combine: np.ufunc) -> Sketch:
    """`combine` reduces the counts of equal hashes."""
    hashes, counts = np.hstack([first, second])
    distinct, inverse = np.unique(hashes, return_inverse=True)
    combine.at(totals := np.zeros_like(distinct), inverse, counts)
    return np.stack([distinct, totals])[:, :SKETCH_SIZE]


def count_shared_sessions(sketch: Sketch, reference: Sketch) -> tuple[int, int]:
    """How many sessions of `sketch` have the same count in `reference`, and how many compare."""
    if reference.shape[1] == SKETCH_SIZE:
        sketch = sketch[:, sketch[0] <= reference[0, -1]]
    _, indices, reference_indices = np.intersect1d(sketch[0], reference[0], return_indices=True)
    return int((sketch[1, indices] == reference[1, reference_indices]).sum()), sketch.shape[1]
