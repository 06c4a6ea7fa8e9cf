from collections.abc import Sequence

from w2v.nn import Floats
from w2v.nn.parameters import Term

class Gradient:
    def __init__(self, terms: Sequence[Term], rows: int, width: int) -> None: ...
    def compute_squared_norm(self, partition: int, partition_count: int) -> float: ...
    def apply(
        self,
        step: dict[str, float],
        values: Floats,
        moments: Floats,
        partition: int,
        partition_count: int,
    ) -> None: ...
