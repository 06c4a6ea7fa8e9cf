"""A network's parameters, and the tape that computes their gradients by back-propagation.

Each forward pass records its backward pass on a tape. Layers hold no state between calls, so
threads share them, each with its own tape. With `tape=None` a layer runs in inference mode.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from w2v.errors import W2VError
from w2v.nn import Floats, Ids, Indices
from w2v.storage.container import ModelFile
from w2v.training.weights import allocate_rows

# Maps the gradient of a layer's output to that of its input, and modifies neither array.
Backward = Callable[[Floats], Floats]
# The input of the loss layer's backward pass, and the output of an embedding's.
NO_GRADIENT: Floats = np.zeros(0, np.float32)


def allocate_zeros(*shape: int) -> Floats:
    """Unlike `np.zeros`, aligned to cache lines and backed by huge pages."""
    return allocate_rows(1, math.prod(shape)).reshape(shape)


class Parameter:
    """A trainable array, initialized uniformly in `center` ± `spread`.

    It is zeros, and takes no memory, until `initialize_parameters` or `load_parameters` fills it.
    """

    def __init__(self, *shape: int, spread: float = 0, center: Floats | float = 0) -> None:
        self.values: Floats = allocate_zeros(*shape)
        self.spread, self.center = spread, center


Parameters = Mapping[str, Parameter]


class Layer:
    """Holds parameters or other layers, in attributes or in lists."""

    def get_parameters(self) -> dict[str, Parameter]:
        """Keyed by attribute paths such as `stack.0.bias`, which are the tensor names in files.

        A tied parameter appears once, under its first path.
        """
        paths: dict[Parameter, str] = {}
        for path, parameter in _walk_parameters(self, ()):
            paths.setdefault(parameter, path)
        return {path: parameter for parameter, path in paths.items()}


def _walk_parameters(item: object, path: tuple[object, ...]) -> Iterator[tuple[str, Parameter]]:
    if isinstance(item, Parameter):
        yield ".".join(map(str, path)), item
    elif isinstance(item, Layer | list):
        for name, child in enumerate(item) if isinstance(item, list) else vars(item).items():
            yield from _walk_parameters(child, (*path, name))


def initialize_parameters(parameters: Parameters, seed: int) -> None:
    rng = np.random.default_rng(seed)
    for parameter in parameters.values():
        values = rng.random(dtype=np.float32, out=parameter.values)
        values *= 2 * parameter.spread
        values += parameter.center - parameter.spread


def count_values(parameters: Parameters) -> int:
    return sum(parameter.values.size for parameter in parameters.values())


def as_tensors(parameters: Parameters) -> dict[str, Floats]:
    """The parameters' arrays, without copying."""
    return {name: parameter.values for name, parameter in parameters.items()}


def load_parameters(file: ModelFile, parameters: Parameters) -> None:
    for name, parameter in parameters.items():
        values = file.read_tensor(name)
        if values.shape != parameter.values.shape or values.dtype != np.float32:
            raise W2VError(f"{file.name}: is damaged: {name} has the wrong shape or type")
        if not np.isfinite(values).all():
            raise W2VError(f"{file.name}: is damaged: {name} holds values that are not finite")
        parameter.values[:] = values


class Factors(NamedTuple):
    rows: Floats
    counts: Ids  # how many of `rows` belong to each range of the Term


class Term(NamedTuple):
    """Part of a gradient: ranges of the parameter's rows, and their concatenated values.

    With `factors`, a range's values are a matrix with a row for each of its factors, and its
    gradient is values.T @ factors. For a few tokens the factors are far smaller than their product.
    """

    starts: Indices
    stops: Indices
    values: Floats
    factors: Factors | None


class Tape:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.gradients: dict[Parameter, list[Term]] = defaultdict(list)
        self._steps: list[Backward] = []

    def record(self, backward: Backward) -> None:
        self._steps.append(backward)

    def backward(self, gradient: Floats = NO_GRADIENT) -> Floats:
        """Run the recorded steps in reverse, which fills `gradients` for the summed loss."""
        while self._steps:
            gradient = self._steps.pop()(gradient)
        return gradient

    def add(self, parameter: Parameter, gradient: Floats) -> None:
        """Add to the gradient of the parameter's first `len(gradient)` rows."""
        self.add_rows(parameter, gradient, [0], len(gradient))

    def add_rows(
        self,
        parameter: Parameter,
        values: Floats,
        starts: ArrayLike,
        counts: ArrayLike = 1,
        factors: Factors | None = None,
    ) -> None:
        """Add to the gradient of `counts[k]` rows from row `starts[k]` on. Ranges may overlap."""
        bounds = np.asarray(starts, np.int64), np.add(starts, counts, dtype=np.int64)
        self.gradients[parameter].append(Term(*bounds, values.ravel(), factors))

    def fork(self) -> Tape:
        """A tape with separate steps that adds to this tape's `gradients`."""
        fork = Tape(self.rng)
        fork.gradients = self.gradients
        return fork
