"""The two functions of `gensim.matutils` that programs use on word vectors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2v.gensim.missing import create_getattr

NORM_ORDERS = frozendict(l1=1, l2=2, unique=0)

__getattr__ = create_getattr(__name__)


def unitvec(vec: NDArray[Any], norm: str = "l2", return_norm: bool = False) -> Any:
    """`vec` divided by its norm. A zero vector stays zero, and its norm is reported as 1."""
    if norm not in NORM_ORDERS:
        raise ValueError(f"norm must be one of {', '.join(NORM_ORDERS)}, not {norm!r}")
    if not isinstance(vec, np.ndarray):
        raise ValueError(f"vec must be a NumPy array, not {type(vec).__name__}")
    length = float(np.linalg.norm(vec.ravel(), NORM_ORDERS[norm])) or 1.0
    return (vec / length, length) if return_norm else vec / length


def argsort(x: ArrayLike, topn: int | None = None, reverse: bool = False) -> NDArray[np.intp]:
    """The indexes of the `topn` smallest values in order, or with `reverse` of the largest."""
    values = -np.asarray(x) if reverse else np.asarray(x)
    if topn is None or topn >= values.size:
        return np.argsort(values)
    indexes = np.argpartition(values, max(topn, 0))[: max(topn, 0)]
    top_values = values[indexes]
    sorted_indexes: NDArray[np.intp] = indexes[np.argsort(top_values)]
    return sorted_indexes
