"""What is counted in sessions: each item's occurrences, and its strongest co-occurrences."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from w2v.items._counting import gather_windows, select_strongest
from w2v.items.sessions import Items, Offsets, Sessions

WINDOW = 7
BACKWARD_WEIGHT = 0.5  # in the strength of a pair, beside 1 for its forward count
MAX_NEIGHBORS = 100
# One pass over the sessions holds the windows of this many occurrences, at 56 bytes each.
MIN_PASS_WINDOWS, PASS_WINDOWS_PER_ITEM = 1 << 20, 16


@dataclass(frozen=True)
class Cooccurrences:
    """Item i has the entries `offsets[i]:offsets[i + 1]` of `neighbors` and `counts`."""

    # A row for each item: its occurrences, its repeats within a session, the sessions that end
    # with it, and those that have it second to last.
    item_counts: NDArray[np.int64]
    offsets: Offsets
    neighbors: Items
    # The sums of 1 / distance where the neighbour follows the item, and where it precedes it.
    counts: NDArray[np.float32]

    @classmethod
    def create_empty(cls, item_count: int) -> Self:
        item_counts, offsets = np.zeros((item_count, 4), np.int64), np.zeros(item_count + 1, int)
        return cls(item_counts, offsets, np.empty(0, np.int32), np.empty((0, 2), np.float32))

    def resize(self, item_count: int) -> Self:
        """Drop the items from `item_count` on, or append items without counts."""
        if (new_count := item_count - len(self.item_counts)) >= 0:
            item_counts = np.pad(self.item_counts, [(0, new_count), (0, 0)])
            offsets = np.pad(self.offsets, (0, new_count), "edge")
            return type(self)(item_counts, offsets, self.neighbors, self.counts)
        offsets = self.offsets[: item_count + 1]
        kept = np.flatnonzero(self.neighbors[: offsets[-1]] < item_count)
        item_counts, offsets = self.item_counts[:item_count], kept.searchsorted(offsets)
        return type(self)(item_counts, offsets, self.neighbors[kept], self.counts[kept])

    def add_sessions(
        self, read_batches: Callable[[], Iterable[Sessions]], max_neighbors: int = MAX_NEIGHBORS
    ) -> Self:
        """These counts plus those of the sessions, which are read once for each range of items."""
        item_counts = _count_items(read_batches(), len(self.item_counts))
        starts = np.append(0, item_counts[:, 0].cumsum())
        max_windows = max(MIN_PASS_WINDOWS, PASS_WINDOWS_PER_ITEM * len(item_counts))
        parts, first = [], 0
        while first < len(item_counts):
            stop = int(starts.searchsorted(starts[first] + max_windows, "right")) - 1
            stop = max(stop, first + 1)
            bounds = starts[first : stop + 1] - starts[first]
            cursors, windows = bounds[:-1].copy(), np.empty((bounds[-1], WINDOW, 2), np.int32)
            for sessions in read_batches():
                gather_windows(sessions, first, cursors, windows)
            parts += [
                select_strongest(windows, bounds, first, self, max_neighbors, BACKWARD_WEIGHT)
            ]
            first = stop
        lengths, neighbors, counts = map(np.concatenate, zip(*parts, strict=True))
        offsets = np.append(0, lengths.cumsum())
        return type(self)(self.item_counts + item_counts, offsets, neighbors, counts)


def _count_items(batches: Iterable[Sessions], item_count: int) -> NDArray[np.int64]:
    counts = np.zeros((4, item_count), np.int64)
    for sessions in batches:
        items, ages = sessions.items, sessions.ages
        keys = np.sort(np.arange(len(sessions)).repeat(sessions.lengths) * item_count + items)
        repeats = keys[1:][keys[1:] == keys[:-1]] % item_count
        columns: list[NDArray[Any]] = [items, repeats, items[ages == 0], items[ages == 1]]
        for row, counted in enumerate(columns):
            np.add.at(counts[row], counted, 1)
    return np.ascontiguousarray(counts.T)
