"""Rows in a model file at 32, 16 or 8 bits a value. A row is its stored values times its scale."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from w2v.errors import W2VError
from w2v.storage.container import ModelFile
from w2v.storage.tensors import StoredTensor
from w2v.vectors.blocks import parallel_for, split_row_blocks
from w2v.vectors.geometry import LazyRows, Matrix, RowIndex, RowSource

Precision = Literal["float32", "float16", "int8"]
PRECISIONS = get_args(Precision)
MAX_INT8 = 127
# A row whose largest value lies outside this range would overflow float16, or lose digits in it.
FLOAT16_RANGE = (2.0**-12, 2.0**15)


def pack_rows(
    name: str, rows: RowSource, size: int, precision: Precision
) -> dict[str, NDArray[Any]]:
    """The first `size` columns as the tensors `name` and, unless all are 1, `name.scales`."""
    if precision == "float32":
        return {name: rows[:][:, :size]}
    values, scales = np.empty((len(rows), size), precision), np.empty(len(rows), np.float32)

    def pack_block(block: slice) -> None:
        exact = rows[block][:, :size]
        max_magnitudes = np.abs(exact).max(axis=1)
        if precision == "int8":
            # Rounded down, so that the largest float32 does not come back as infinity.
            steps = np.nextafter(max_magnitudes / MAX_INT8, 0)
        else:
            steps = np.where(
                max_magnitudes == np.clip(max_magnitudes, *FLOAT16_RANGE), 1, max_magnitudes
            )
        scales[block] = np.where(steps >= np.finfo(np.float32).tiny, steps, 1)
        scaled = exact / scales[block, None]
        values[block] = np.rint(scaled, out=scaled) if precision == "int8" else scaled

    parallel_for(pack_block, split_row_blocks(len(rows), size, 1 << 18))
    return {name: values} if (scales == 1).all() else {name: values, f"{name}.scales": scales}


def open_stored_rows(model: ModelFile, name: str) -> StoredTensor | ScaledRows:
    """A matrix as float32, whatever its precision. Rows are read on demand."""
    values, scales = model.get_lazy_tensor(name), f"{name}.scales"
    if len(values.shape) != 2 or (scales in model and model.get_shape(scales) != (len(values),)):
        raise W2VError(f"{model.name}: is damaged: {name} has shape {values.shape}")
    if values.dtype == np.float32:
        return values
    return ScaledRows(values, model.get_lazy_tensor(scales) if scales in model else None)


class ScaledRows(LazyRows):
    def __init__(self, values: StoredTensor, scales: StoredTensor | None) -> None:
        self._values, self._scales, self.shape = values, scales, (len(values), values.shape[1])

    def __getitem__(self, rows: RowIndex) -> Matrix:
        values = self._values[rows]
        if self._scales is None:
            return values.astype(np.float32)
        scales = self._scales[rows][..., None]
        return np.multiply(values, scales, dtype=np.float32)

    def read_into(self, target: Matrix) -> None:
        """Fill `target` from the first rows and columns."""
        self._values.read_into(target)
        if self._scales is not None:
            target *= self._scales[: len(target)][:, None]
