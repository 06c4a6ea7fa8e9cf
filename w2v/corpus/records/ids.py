"""The ids of records or of groups, which become the words of a vector file."""

from collections.abc import Callable, Sequence
from typing import Any

from w2v.corpus.records.fields import IdField, Value
from w2v.errors import W2VError


class RecordIds:
    """Collects distinct ids in order. `check` raises `W2VError` for ids that cannot be written."""

    def __init__(self, field: str, check: Callable[[Sequence[str]], None]) -> None:
        self.field, self._check = IdField(field), check
        self._indices: dict[str, int] = {}
        self._files: list[tuple[int, str]] = []  # the index of each file's first id, and its name
        self._are_integers, self._unit = True, "record"

    def get_words(self) -> list[str] | list[int]:
        """Integers if every id is one, and otherwise strings."""
        return list(map(int, self._indices)) if self._are_integers else list(self._indices)

    def start_file(self, name: str, unit: str = "record") -> None:
        self._files.append((len(self._indices), name))
        self._unit = unit

    def take_from(self, values: list[Value], field_count: int) -> list[Value]:
        """Remove the ids from a batch, in which each follows `field_count` other values."""
        ids = slice(field_count, None, field_count + 1)
        self.add(values[ids])
        del values[ids]
        return values

    def add(self, ids: Sequence[Any]) -> None:
        start, words = len(self._indices), list(map(str, ids))
        self._are_integers &= {int}.issuperset(map(type, ids))
        for index, (value, word) in enumerate(zip(ids, words, strict=True), start):
            if value is None or not word.strip():
                raise self._create_error(index, "is missing or empty")
            if not isinstance(value, str | int):
                raise self._create_error(index, "holds a list, but an id is a single value")
            if (first := self._indices.setdefault(word, index)) != index:
                position = self._format_position(first)
                raise self._create_error(index, f"repeats the id {word[:60]!r} of {position}")
        if not self._can_write(words):
            for index, word in enumerate(words, start):
                if not self._can_write([word]):
                    raise self._create_error(
                        index,
                        f"holds {word[:60]!r}, which the output's format cannot store;"
                        " any id fits in a .w2v or .tsv file",
                    )

    def _can_write(self, words: Sequence[str]) -> bool:
        try:
            self._check(words)
        except W2VError:
            return False
        return True

    def _format_position(self, index: int) -> str:
        start, name = next(file for file in reversed(self._files) if file[0] <= index)
        return f"{name}: {self._unit} {index - start + 1:,}"

    def _create_error(self, index: int, cause: str) -> W2VError:
        return W2VError(f"{self._format_position(index)}: {self.field!r} {cause}")
