"""Words with their counts, and the classic vocabulary file."""

import re
from functools import cached_property
from itertools import starmap
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.string_pool import decode_pool
from w2v.corpus.tokens import SENTENCE_END
from w2v.errors import W2VError, require
from w2v.io import Location, get_display_name, write_lines
from w2v.io.table_output import INTEGER, TEXT, get_table_format, unescape_cell, write_table
from w2v.io.tables import ANY_BLANKS, Dialect, Table, filter_columns, read_columns, read_rows

# The earliest wins a tie. The row `</s> N` that `save` writes breaks it in favour of blanks.
WORD_DELIMITERS = (",", ";", ANY_BLANKS, "\t")
MAX_TOTAL_COUNT = 2**63 - 1
TABLE_COLUMNS = frozendict(word=TEXT, count=INTEGER)
COUNT = re.compile(r"[0-9]{1,19}(\.0)?")  # pandas writes floats if any count is missing
WORD_NAME = re.compile(r"(?i)(word|token|term|item|key|lemma|name)s?([ _]?id)?")
COLUMNS_REMEDY = "name the two columns word and count in a header row"
COUNT_NAME = re.compile(r"(?i)(.*[ _.])?counts?|n|len|occurrences|freq(uency)?")


class Vocabulary:
    """Entry 0 is `</s>`. The others follow by falling count, ties in order of first appearance."""

    # Set in a counted vocabulary, whose `words` take five times the memory and are built on use.
    string_pool: bytes | None = None

    def __init__(self, words: list[str], counts: NDArray[np.int64]) -> None:
        require(words[:1] == [SENTENCE_END], f"a vocabulary starts with {SENTENCE_END}")
        require(len(words) == len(counts), "a vocabulary has one count for each word")
        self.words, self.counts = words, counts

    @classmethod
    def from_pool(cls, string_pool: bytes, counts: NDArray[np.int64]) -> Self:
        vocabulary = cls.__new__(cls)
        vocabulary.string_pool, vocabulary.counts = string_pool, counts
        return vocabulary

    @cached_property
    def words(self) -> list[str]:
        assert self.string_pool
        return decode_pool(self.string_pool)

    def __len__(self) -> int:
        return len(self.counts)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} words>"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Vocabulary)
            and self.words == other.words
            and np.array_equal(self.counts, other.counts)
        )

    def trimmed(self, min_count: int, max_vocab: int | None = None) -> Vocabulary:
        """Keep `</s>` and the `max_vocab` most frequent words that reach `min_count`."""
        indices = np.append(0, 1 + select_most_frequent(self.counts[1:], min_count, max_vocab))
        return Vocabulary([self.words[i] for i in indices.tolist()], self.counts[indices])

    def save(self, location: Location) -> None:
        """Write the classic file, or the table format that the suffix of `location` names."""
        rows = zip(self.words, self.counts.tolist(), strict=True)
        if get_table_format(location):
            write_table(location, TABLE_COLUMNS, rows, reversible=True)
        elif re.search("[\r\n]", "".join(self.words)):
            raise W2VError("a word holds a line break, which a vocabulary file cannot")
        else:
            write_lines(location, starmap("{} {}".format, rows))

    @classmethod
    def load(cls, location: Location) -> Vocabulary:
        """Read rows of a word and its count, in any order. `</s>` may be missing."""
        name, rows = get_display_name(location), read_columns(location, list(TABLE_COLUMNS))
        counts = _read_counts(location) if rows is None else _collect_counts(name, rows)
        if sum(counts.values()) > MAX_TOTAL_COUNT:
            raise W2VError(f"{name}: the counts add up to more than 64 bits hold")
        line_count = counts.pop(SENTENCE_END, 0)
        if not counts:
            raise W2VError(f"{name}: lists no words")
        return cls([SENTENCE_END, *counts], np.array([line_count, *counts.values()])).trimmed(0)


def _collect_counts(name: str, rows: list[list[str]]) -> dict[str, int]:
    counts: dict[str, int] = {}
    for row_number, (word, count) in enumerate(rows, 1):
        if not (word and is_count(count)) or word in counts:
            raise W2VError(
                f"{name}: row {row_number}: expected a new word and its count,"
                f" and found {word[:60]!r}, {count[:30]!r}"
            )
        counts[word] = int(count)
    return counts


def _read_counts(location: Location) -> dict[str, int]:
    table = Table(location, _has_count, WORD_DELIMITERS)
    table.require_rows("WORD COUNT")
    # In the two forms that `save` writes, words are exact, and may hold blanks.
    is_classic = re.fullmatch(rf"{SENTENCE_END} \d+", table.head[0])
    saved = re.fullmatch(rf"word([,\t])count\n{SENTENCE_END}\1\d+", "\n".join(table.head[:2]))
    if is_classic:
        table.split = lambda line: line.rstrip().rsplit(" ", 1) if line.strip() else []
    elif saved:
        table.head[0] = ""
        dialect = Dialect(saved[1], skipinitialspace=False)
        table.split = lambda line: _split_saved_row(line, dialect)
    else:
        table.skip_header(
            lambda cells: len(cells) == table.width and _has_count(cells),
            lambda cells: cells[0] and cells[-1][-1].isdigit(),
        )
    word_column, count_column, max_width = (0, 1, 2) if table.split else _find_columns(table)
    min_width = max(word_column, count_column) + 1
    counts: dict[str, int] = {}
    for cells in table:
        is_complete = min_width <= len(cells) <= max_width
        count = cells[count_column].removesuffix(".0") if is_complete else ""
        if not (is_count(count) and (word := cells[word_column])):
            raise table.create_row_error("WORD COUNT")
        if word in counts:
            raise table.create_error(f"{word[:60]!r} is listed twice")
        counts[word] = int(count)
    return counts


def _split_saved_row(line: str, dialect: Dialect) -> list[str]:
    cells = next(read_rows([line], dialect))[1] if '"' in line else line.split(dialect.delimiter)
    return list(map(unescape_cell, cells)) if line else []


def is_count(cell: str) -> bool:
    return cell.isascii() and cell.isdigit() and len(cell) < 20


def _has_count(cells: list[str]) -> bool:
    """pandas names its columns "", 0, 1, so a row's first cell is not empty."""
    return len(cells) > 1 and bool(cells[0]) and any(map(COUNT.fullmatch, cells))


def _find_columns(table: Table) -> tuple[int, int, int]:
    """The word's column, the count's column, and the maximum width of a row."""
    if not table.header:
        if table.width > 2:
            raise table.create_row_error("WORD COUNT", COLUMNS_REMEDY)
        return 0, 1, 2
    # In a table of two columns, a data frame's index holds the words.
    columns = range(table.index_count if table.width > 2 else 0, table.width)
    word_columns, count_columns = table.find_columns(WORD_NAME), table.find_columns(COUNT_NAME)
    counts = filter_columns(
        columns,
        lambda index: index in count_columns,
        lambda index: index not in word_columns,
        lambda index: all(map(COUNT.fullmatch, table.columns[index])),
        lambda index: len(columns) == 2 and index == columns[1],
    )
    others = (index for index in columns if index not in counts and index not in count_columns)
    words = filter_columns(others, lambda index: index in word_columns)
    if len(words) != 1 or len(counts) != 1:
        raise table.create_row_error("one column of words and one of counts", COLUMNS_REMEDY)
    return words[0], counts[0], max(table.width, len(table.header))


def check_limits(min_count: int, max_vocab: int | None = None) -> None:
    require(min_count >= 0, t"`min_count` must be 0 or more")
    require(max_vocab is None or max_vocab >= 1, t"`max_vocab` must be 1 or more")


def select_most_frequent(
    counts: NDArray[np.int64], min_count: int, max_vocab: int | None
) -> NDArray[np.intp]:
    """The indices of the words to keep, in vocabulary order."""
    check_limits(min_count, max_vocab)
    indices = np.flatnonzero(counts >= min_count)
    if not len(indices):
        raise W2VError(
            t"no word reaches `min_count={min_count}`: the highest count is"
            t" {counts.max(initial=0):,}; lower `min_count` or give more text"
        )
    return indices[np.argsort(-counts[indices], kind="stable")[:max_vocab]]
