"""The queries, results and errors of a search."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from w2v.errors import SettingError, W2VError, escape_unprintable, require, truncate_text

# A word, the number of its row, or a vector. Where words are integers, an integer is a word.
Term = str | int | NDArray[np.floating[Any]]
# "add" ranks by the cosine with the sum of the terms, and "mul" by 3CosMul.
Method = Literal["add", "mul"]


class Row(int):
    """A row number in a query. Unlike a plain integer, it is never taken for a word."""

    __slots__ = ()


class Rows(np.ndarray[tuple[int], np.dtype[np.int64]]):
    """An array of row numbers, which are never taken for words."""


def require_list(terms: Iterable[Term]) -> None:
    """Refuse a single string, whose characters would be taken for words."""
    if isinstance(terms, str):
        raise SettingError(f"give a list of words, not the one string {truncate_text(terms, 60)!r}")


@dataclass(frozen=True, slots=True)
class Query:
    """Terms with weights. Neither their own rows nor the `excluded` rows are in the result."""

    terms: Sequence[Term]
    weights: Sequence[float]
    excluded: Sequence[int] = ()

    def __post_init__(self) -> None:
        require_list(self.terms)
        require(len(self.terms) > 0, "a query needs at least one word")
        require(len(self.terms) == len(self.weights), "a query needs one weight for each word")

    @classmethod
    def near(cls, words: Sequence[Term]) -> Self:
        return cls(words, [1.0] * len(words))

    @classmethod
    def analogy(cls, words: Sequence[Term], excluded: Sequence[int] = ()) -> Self:
        """For A B [A B...] C: C plus the mean offset from an A to its B."""
        pairs, unpaired = divmod(len(words), 2)
        if not (pairs and unpaired):
            raise SettingError(f"an analogy is A B C, or more pairs and C; got {len(words)} words")
        return cls(words, [-1 / pairs, 1 / pairs] * pairs + [1.0], excluded)

    def minus(self, words: Sequence[Term]) -> Self:
        if not len(words):
            return self
        require_list(words)
        weights = [*self.weights, *[-1.0] * len(words)]
        return type(self)([*self.terms, *words], weights, self.excluded)


def check_group(words: Sequence[str]) -> None:
    require(len(words) >= 3, f"an odd one out needs at least 3 words; got {len(words)}")


class WordLength(NamedTuple):
    word: str
    length: float


class Neighbor(NamedTuple):
    word: str
    similarity: float


class UnknownWordError(W2VError, KeyError):
    def __init__(self, word: str | int, suggest: Callable[[str], list[str]] | None = None) -> None:
        super().__init__(str(word))
        self.word, self._suggest = word, suggest

    @cached_property
    def suggestions(self) -> list[str]:
        """Computed on first use, so that catching the error costs no scan of the vocabulary."""
        return self._suggest(str(self.word)) if self._suggest else []

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.word,), {"suggestions": self.suggestions}

    def __str__(self) -> str:
        listed = escape_unprintable(", ".join(map(str, self.suggestions)))
        return f"unknown word: {self.args[0]}" + (listed and f" (did you mean {listed}?)")
