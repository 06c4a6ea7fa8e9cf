"""Reads a bilingual dictionary: a table of words and their translations."""

import re
from collections.abc import Sequence

from w2v.errors import W2VError
from w2v.io import Location
from w2v.io.tables import ANY_BLANKS, DELIMITERS, Table, is_majority

MAX_CATEGORIES, MIN_ROWS_PER_CATEGORY = 20, 5
EXPECTED_ROW = "a word and its translation"
# A header is otherwise one more pair, which is harmless if a word of it has no vector.
COLUMN_NAME = re.compile(
    r"(?i)((source|src|target|tgt|trg|from|to|word|term|translation|lang(uage)?|original|foreign"
    r"|en|de|fr|es|it|pt|nl|ru|zh|ja|ko|ar|english|german|french|spanish|italian|portuguese|dutch"
    r"|russian|chinese|japanese|korean|arabic)s?[ _.-]?[12ab]?){1,2}"
)
SEPARATOR = re.compile(r"[-=:|<>\u2013\u2014\u2192]{1,3}")  # as in `cat = gatto`
ALTERNATIVES = re.compile(r"\s*(?:[,;]\s|\s[/|]\s|(?<=[^\W\d])[,;|](?=[^\W\d]))\s*")
NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


def read_dictionary(location: Location, encoding: str | None = None) -> list[tuple[str, str]]:
    """One pair for each translation. A word without a translation is paired with "".

    Further translations are in further rows, in further cells, or in a list within a cell.
    """
    table = Table(location, _has_pair, (*DELIMITERS, ANY_BLANKS), encoding, comments=("# ",))
    table.require_rows(EXPECTED_ROW)
    rows = table.sample
    start = next(
        i for i, cells in enumerate(rows) if len(cells) >= table.width or _is_header(cells)
    )
    start += _is_header(rows[start])
    if start == len(rows):
        raise W2VError(f"{table.name}: has a header, and no row with {EXPECTED_ROW}")
    table.skip_header(lambda cells: not any(cells is row for row in rows[:start]))
    columns = range(table.index_count, table.width)
    ignored = {index for index in columns if not _has_words(table.columns[index])}
    if len(columns) - len(ignored) < 2:  # the words are numeric ids, or few
        ignored = set()
    ignored.update(range(table.index_count))
    pairs = []
    for cells in table:
        word, *others = [cell for index, cell in enumerate(cells) if index not in ignored] or [""]
        if table.dialect.delimiter == ANY_BLANKS:
            others = [" ".join(others)]
        translations = [part for cell in others for part in ALTERNATIVES.split(cell) if part]
        pairs += [(word, translation) for translation in translations or [""]]
    return pairs


def _has_pair(cells: list[str]) -> bool:
    return len(cells) > 1


def _is_header(cells: list[str]) -> bool:
    """Whether `cells` have two column names, or are pandas' header for unnamed columns."""
    names = {cell for cell in cells if COLUMN_NAME.fullmatch(cell[:100])}
    return len(names) > 1 or cells == ["0", "1"] or (len(cells) > 2 and not cells[0])


def _has_words(column: Sequence[str]) -> bool:
    """False for a column of numbers, of separators, or of categories such as parts of speech."""
    is_categorical = len(set(column)) <= min(MAX_CATEGORIES, len(column) / MIN_ROWS_PER_CATEGORY)
    is_numeric = is_majority(NUMBER.fullmatch, column)
    return not (is_categorical or is_numeric or all(map(SEPARATOR.fullmatch, column)))
