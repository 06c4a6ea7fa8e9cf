"""Phrases with their scores, and the table file that stores them for other text."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from w2v.corpus.tokens import SENTENCE_END
from w2v.corpus.vocabulary import WORD_DELIMITERS, is_count
from w2v.errors import W2VError
from w2v.io import Location, get_display_name
from w2v.io.table_output import INTEGER, TEXT, get_table_format, unescape_cell, write_table
from w2v.io.tables import WORD, Table, read_columns
from w2v.settings import NORMALIZATIONS, NormalizeOption, resolve_normalization
from w2v.storage.migrations import migrate_normalization, migrate_phrases_state

COLUMNS = frozendict(
    {"pass": INTEGER, "left": TEXT, "right": TEXT, "occurrences": INTEGER, "score": "%r"}
)
HEADER = tuple(COLUMNS)
# This header declares that the cells are quoted and escaped. Under any other they are literal.
ESCAPED_HEADER = ("pass (escaped)", *HEADER[1:])
# Each switch's column in JSON and Parquet, and its comment row in TSV and CSV.
SWITCHES = frozendict(normalize="-normalize", strongest_first="-strongest-first")
LITERAL_ROW = re.compile(r"\d+(\t[^\t\r\n]+){2}\t\d+\t\S+")
MAX_PASSES = 20


class Phrase(NamedTuple):
    left: str
    right: str
    occurrences: int
    score: float


@dataclass(frozen=True)
class PhraseTable:
    """The phrases of each pass by falling score, and the switches that they were learned with."""

    passes: list[list[Phrase]]
    normalize: NormalizeOption = False
    strongest_first: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "normalize", resolve_normalization(self.normalize))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(migrate_phrases_state(state))

    def above(self, thresholds: Sequence[float]) -> PhraseTable:
        """Keep the phrases above each pass's threshold. The last applies to any later pass."""
        limits = [*thresholds, *[thresholds[-1]] * len(self.passes)]
        passes = zip(self.passes, limits, strict=False)
        selected = [[row for row in rows if row.score > limit] for rows, limit in passes]
        return replace(self, passes=selected)

    def save(self, location: Location) -> None:
        """Write the format that the suffix of `location` names, or else TSV."""
        rows = [(number, *row) for number, rows in enumerate(self.passes, 1) for row in rows]
        switches = [self.normalize or 0, int(self.strongest_first)]
        if get_table_format(location) in (None, "tsv", "csv"):
            flags = zip(SWITCHES.values(), switches, strict=True)
            comments = [(f"# {flag} {value}", *[""] * 4) for flag, value in flags if value]
            cells = [*comments, *(tuple(map(str, row)) for row in rows)]
            write_table(location, dict.fromkeys(ESCAPED_HEADER, TEXT), cells, reversible=True)
        else:
            columns = COLUMNS | dict.fromkeys(SWITCHES, INTEGER)
            columns |= {"normalize": TEXT} if self.normalize else {}
            write_table(location, columns, ((*row, *switches) for row in rows))

    @classmethod
    def load(cls, location: Location) -> PhraseTable:
        passes: list[list[Phrase]] = []
        switches: dict[str, str] = {}
        for number, phrase in _read_phrases(location, switches):
            passes += [[] for _ in range(number - len(passes))]
            passes[number - 1].append(phrase)
        by_score = [sorted(phrases, key=lambda phrase: -phrase.score) for phrases in passes]
        normalize, strongest_first = (switches.get(flag, "0") for flag in SWITCHES.values())
        if (name := migrate_normalization(normalize)) not in ("0", *NORMALIZATIONS):
            raise W2VError(
                f"{get_display_name(location)}: has the unknown normalisation {name[:40]!r};"
                f" expected {' or '.join(NORMALIZATIONS)}"
            )
        return cls(by_score, name != "0" and name, strongest_first == "1")


def _read_phrases(location: Location, switches: dict[str, str]) -> Iterator[tuple[int, Phrase]]:
    """Yield each row's pass and phrase, and store the value of each flag in `switches`."""
    if (records := read_columns(location, [*HEADER, *SWITCHES])) is not None:
        for row, cells in enumerate(records, 1):
            flags = zip(SWITCHES.values(), cells[5:], strict=True)
            switches |= {flag: value for flag, value in flags if value not in ("", "0")}
            try:
                yield _parse_row(cells[:5])
            except ValueError as error:
                raise W2VError(f"{get_display_name(location)}: row {row}: {error}") from None
        return
    table = Table(location, _is_phrase, WORD_DELIMITERS)
    is_escaped = any(" ".join(cells).startswith(ESCAPED_HEADER[0]) for cells in table.sample)
    table.skip_header(_is_phrase, lambda cells: cells[0][:1] in "#0123456789")
    if is_escaped:
        table.split = _split_escaped
    elif table.dialect.delimiter not in ",;":
        table.split = _split_literal
    for cells in table:
        if cells[0].startswith("#"):
            if len(words := " ".join(cells).split()) == 3:
                switches[words[1]] = words[2]
        elif tuple(map(str.lower, cells[-4:])) != HEADER[1:]:
            score = cells[-1].replace(",", ".") if table.dialect.delimiter == ";" else cells[-1]
            try:
                yield _parse_row([*cells[:-1], score])
            except ValueError as error:
                raise table.create_error(error) from None


def _split_escaped(line: str) -> list[str]:
    """Split at the character after the first cell, since a spreadsheet may have changed it."""
    delimiter = match[0] if (match := re.search(r"[\t,;]", line)) else None
    cells = WORD.findall(line)
    if delimiter:
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter))
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells[:1]] + list(map(unescape_cell, cells[1:]))


def _split_literal(line: str) -> list[str]:
    """Between tabs, the name of an item may hold spaces."""
    return line.split("\t") if LITERAL_ROW.fullmatch(line) else WORD.findall(line)


def _is_phrase(cells: list[str]) -> bool:
    return len(cells) == 5 and all(map(WORD.fullmatch, cells)) and cells[0].isalnum()


def _parse_row(cells: list[str]) -> tuple[int, Phrase]:
    if SENTENCE_END in cells:
        raise ValueError(f"{SENTENCE_END} ends a line, so it cannot be part of a phrase")
    try:
        number, left, right, count, score = *cells[:-1], float(cells[-1])
        is_valid = left and right and is_count(number) and is_count(count) and math.isfinite(score)
    except ValueError:
        is_valid = False
    if not is_valid:
        actual = ", ".join(repr(cell[:30]) for cell in cells[:12])
        raise ValueError(f"expected {' '.join(HEADER).upper()}, and found {actual}")
    if not 1 <= int(number) <= MAX_PASSES:
        raise ValueError(f"the pass must be from 1 to {MAX_PASSES}")
    return int(number), Phrase(left, right, int(count), score)
