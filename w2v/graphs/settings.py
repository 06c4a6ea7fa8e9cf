from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from w2v.corpus.settings import CorpusSettings
from w2v.errors import require
from w2v.io import Location
from w2v.settings import IntegerRange, Range, Settings, declare_field, inherit_field


@dataclass(frozen=True, kw_only=True)
class WalkSettings(Settings):
    """How an edge list is read and walked."""

    walk_count: int = declare_field(10, "Walks that start at each node.", IntegerRange(1, 10**6))
    walk_length: int = declare_field(80, "Nodes in each walk.", IntegerRange(1, 10**6))
    p: float = declare_field(
        1.0, "Divides the weight of a step back to the previous node.", Range(1e-30, 1e30)
    )
    q: float = declare_field(
        1.0, "Divides the weight of a step away from that node's neighbors.", Range(1e-30, 1e30)
    )
    directed: bool = declare_field(False, "1 follows each edge only from its first node.")
    seed: int = declare_field(1, "Seeds the walks.", IntegerRange(0, 2**64 - 1))
    header: bool | None = declare_field(
        None, "1 if the first row names the columns, and 0 if it is an edge.", shown="detected"
    )
    columns: Sequence[int] | None = declare_field(
        None,
        "The columns of the source, the target and any weight, from 1.",
        shown="detected",
        metavar="A,B[,W]",
    )
    encoding: str | None = inherit_field(CorpusSettings, "encoding")
    temp_dir: Location | None = inherit_field(
        CorpusSettings, "temp_dir", help="Where a temporary file of up to 16 bytes an edge goes."
    )
    threads: int | None = declare_field(None, allowed=IntegerRange(1))  # None is every usable core

    def __post_init__(self) -> None:
        super().__post_init__()
        if (columns := self.columns) is not None:
            is_valid = len(columns) == len(set(columns) & set(range(1, 257))) in (2, 3)
            require(is_valid, t"`columns` takes 2 or 3 different columns, from 1")


class WalkKeywords(TypedDict, total=False):
    """The fields of `WalkSettings`, for editors and type checkers."""

    walk_count: int
    walk_length: int
    p: float
    q: float
    directed: bool
    seed: int
    header: bool | None
    columns: Sequence[int] | None
    encoding: str | None
    temp_dir: Location | None
    threads: int | None
