"""Row sources, and the norms, cosines and k-means clusters of their rows."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from w2v.runtime.threads import limit_blas_threads, parallel_map
from w2v.storage.tensors import StoredTensor
from w2v.vectors._geometry import compute_row_cosines as compute_row_cosines
from w2v.vectors._geometry import compute_weighted_sums as compute_weighted_sums
from w2v.vectors._geometry import invert_norms as invert_norms
from w2v.vectors._geometry import normalize_rows as normalize_rows
from w2v.vectors.blocks import parallel_for, split_row_blocks
from w2v.vectors.search.kernel import measure_rows

Matrix = NDArray[np.float32]
RowIndex = int | slice | NDArray[np.int64]

K_MEANS_ITERATIONS = 10


class LazyRows(ABC):
    """Indexed by rows like a matrix, whose values are read from a file on demand."""

    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __getitem__(self, rows: RowIndex) -> Matrix: ...

    def __reduce__(self) -> tuple[object, ...]:
        """A pickle contains the values."""
        return np.asarray, (self[:],)

    def to_row_numbers(self, rows: RowIndex) -> NDArray[np.int64]:
        """The non-negative row numbers that `rows` selects."""
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        numbers = np.asarray(rows, np.int64)
        if ((numbers < -len(self)) | (numbers >= len(self))).any():
            raise IndexError(rows)
        return np.where(numbers < 0, numbers + len(self), numbers)

    def compute_norms(self) -> NDArray[np.float64]:
        return _compute_norms(self)


FileRows = LazyRows | StoredTensor
RowSource = Matrix | FileRows


def compute_row_norms(vectors: RowSource) -> NDArray[np.float64]:
    return vectors.compute_norms() if isinstance(vectors, LazyRows) else _compute_norms(vectors)


def _compute_norms(vectors: RowSource) -> NDArray[np.float64]:
    norms = np.empty(len(vectors))
    blocks = split_row_blocks(len(vectors), vectors.shape[1], 1 << 19)
    parallel_for(lambda block: measure_rows(vectors[block], norms[block]), blocks)
    return norms


@limit_blas_threads()
def cluster_rows(vectors: Matrix, class_count: int) -> NDArray[np.int64]:
    """The classic k-means: row i starts in class i mod `class_count`, and centers have norm 1."""
    classes = np.arange(len(vectors)) % min(class_count, len(vectors))
    for _ in range(K_MEANS_ITERATIONS):
        previous, classes = classes, _reassign_classes(vectors, classes)
        if np.array_equal(previous, classes):
            break
    return classes


def _reassign_classes(vectors: Matrix, classes: NDArray[np.int64]) -> NDArray[np.int64]:
    # An empty class has no center, and so stays empty.
    occupied, sizes = np.unique(classes, return_counts=True)
    members, starts = np.argsort(classes, kind="stable"), np.append(0, np.cumsum(sizes))
    centers = normalize_rows(
        compute_weighted_sums(vectors, starts, members, np.ones(len(members), np.float32))
    )
    blocks = split_row_blocks(len(vectors), len(centers))
    nearest = parallel_map(lambda block: (vectors[block] @ centers.T).argmax(axis=1), blocks)
    return occupied.take(np.concatenate(list(nearest)))
