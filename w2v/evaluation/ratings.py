"""Reads rated pairs of words or sentences, from tables and from SemEval's directories."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from w2v.errors import Message, W2VError
from w2v.io import Location, is_remote, stream_lines
from w2v.io.tables import ANY_BLANKS, DELIMITERS, Table, get_cell, is_majority, parse_columns

# The columns of the first text, the second text and the score, counted from 1.
Columns = tuple[int, int, int]

NUMBER = re.compile(r"[-+]?(\d{1,30}([.,]\d*)?|[.,]\d+)([eE][-+]?\d{1,2})?")
LOOSE_SCORE = re.compile(r"[^\w#]*(\d|inf(inity)?$)|.*\d[.,]\d|#.*[!?]")  # even a malformed one
MISSING_SCORES = {"", "na", "n/a", "#n/a", "nan", "null", "-"}
PAIR_NAME = re.compile(r"(?i)(w(ord)?|term|item|s(ent(ence)?)?|text|question)[ _.-]?[12ab]")
SCORE_NAME = re.compile(
    r"(?i)(.*[ _.(])?(score|sim(ilarity|lex\d+)?|relatedness|rating|label|gold|mean|average)[.)]?"
)
NON_SCORE_NAME = re.compile(r"(?i)(.*[ _.])?(id|idx|index|year|sd|std|freq\w*)([ _.(].*)?")
EXPECTED_ROW = "one pair and one score"
COLUMNS_REMEDY = t"choose the columns with `columns=A B SCORE`"


@dataclass(frozen=True)
class RatedPairs:
    name: str
    pairs: Sequence[tuple[str, str]]
    ratings: Sequence[float]
    unrated: int = 0  # pairs that were omitted because their score is missing

    def __post_init__(self) -> None:
        if len(self.pairs) != len(self.ratings):
            raise W2VError(f"{self.name}: has {len(self.pairs)} pairs, {len(self.ratings)} scores")
        if not self.pairs:
            raise W2VError(f"{self.name}: has no pair with a score")


def parse_rating(cell: str, name: str, line: int) -> float | None:
    """A score with a decimal point or comma, or None if the cell is in MISSING_SCORES."""
    if NUMBER.fullmatch(cell):
        return float(cell.replace(",", "."))
    if cell.lower() in MISSING_SCORES:
        return None
    raise W2VError(f"{name}: line {line}: the score {cell[:40]!r} is not a number")


def read_pairs(
    location: Location,
    columns: Columns | None = None,
    encoding: str | None = None,
    sentences: bool = False,
    remedy: Message = COLUMNS_REMEDY,
) -> RatedPairs:
    """Unless `sentences`, blanks may delimit the columns and `#` starts a comment.

    `remedy` is the advice for ambiguous columns.
    """
    delimiters, comments = (DELIMITERS, ()) if sentences else ((*DELIMITERS, ANY_BLANKS), ("#",))
    table = Table(location, _has_score, delimiters, encoding, comments)
    selected = parse_columns(columns, 3) if columns else []
    if not (selected and table.dialect.column_count):  # `columns` lifts the limit of MAX_COLUMNS
        table.require_rows(EXPECTED_ROW)
    numeric_columns = selected[2:] or _find_numeric_columns(table)
    # pandas numbers the columns that have no name, but among numeric ids that row is a pair.
    default_names = [] if all(map(NUMBER.fullmatch, table.sample[-1])) else ["0", "1", "2"]

    def is_data(cells: list[str]) -> bool:
        scores = {get_cell(cells, i).lower()[:100] for i in numeric_columns} - MISSING_SCORES
        is_header = len(cells) < 2 or any(map(SCORE_NAME.fullmatch, scores))
        is_header |= not scores and any(map(PAIR_NAME.fullmatch, cells))
        is_header |= cells[:3] in (["", "0", "1"], default_names)
        return not is_header and (not scores or any(map(LOOSE_SCORE.match, scores)))

    table.skip_header(lambda cells: is_data(cells) and _has_score(cells), is_data)
    first, second, score = selected or _find_columns(table, numeric_columns, sentences, remedy)
    pairs, ratings, unrated_count = [], [], 0
    for cells in table:
        is_truncated = len(cells) <= score and any(cell.startswith('"') for cell in cells)
        if is_truncated or not (get_cell(cells, first) and get_cell(cells, second)):
            raise table.create_row_error(f"a pair in columns {first + 1} and {second + 1}")
        if not selected and _has_split_cell(table, cells, ends_with_text=score < second):
            advice = f"quote any cell that holds {table.dialect.delimiter!r}"
            raise table.create_row_error(f"{table.width} columns", advice)
        rating = parse_rating(get_cell(cells, score), table.name, table.line_number)
        if rating is None:
            unrated_count += 1
        else:
            pairs.append((cells[first], cells[second]))
            ratings.append(rating)
    return RatedPairs(table.name, pairs, ratings, unrated_count)


def _find_numeric_columns(table: Table) -> list[int]:
    columns = zip(*filter(_has_score, zip(*table.columns, strict=True)), strict=True)
    values = ([cell for cell in cells if cell.lower() not in MISSING_SCORES] for cells in columns)
    return [index for index, cells in enumerate(values) if is_majority(NUMBER.fullmatch, cells)]


def _find_columns(
    table: Table, numeric_columns: list[int], sentences: bool, remedy: Message
) -> list[int]:
    """The columns of the pair and the score: by their names, or else by their values."""
    columns, indices = table.columns, range(table.index_count, table.width)
    if len(table.header) < table.width:  # a title, or names of unknown columns
        table.header = []
    texts = [i for i in indices if i not in numeric_columns and is_majority(bool, columns[i])]
    if len(pair := table.find_columns(PAIR_NAME)) != 2:
        pair = _find_pair(columns, texts, sentences)
    excluded = (*pair, *table.find_columns(NON_SCORE_NAME))
    candidates = [i for i in indices if i in numeric_columns and i not in excluded]
    scores = [i for i in candidates if i in table.find_columns(SCORE_NAME)] or [
        i for i in candidates if not _has_ids(columns[i], is_leading=i < max(pair, default=0))
    ]
    if len(indices) == 3 and len(texts) < 2 and not pair:  # the items are numeric ids
        outer = [i for i in scores if i != indices[1]]
        scores = [i for i in outer if not "".join(columns[i]).isdigit()] or outer
        pair = [i for i in indices if i not in scores]
    if len(pair) != 2 or len(scores) != 1:
        raise table.create_row_error(
            EXPECTED_ROW, remedy if candidates and len(indices) > 2 else ""
        )
    return [*pair, *scores]


def _find_pair(columns: Sequence[Sequence[str]], texts: list[int], sentences: bool) -> list[int]:
    """The two text columns that are not categorical, or the only two that are adjacent."""
    value_counts = {i: len(set(columns[i])) for i in texts}
    # A column of genres or parts of speech has few values, and far fewer than the others.
    varied = [i for i in texts if value_counts[i] > min(20, max(value_counts.values()) / 5)]
    prose = [i for i in varied if is_majority(lambda cell: " " in cell, columns[i])]
    group = next((group for group in (prose if sentences else [], varied) if len(group) > 1), texts)
    pairs = [[a, b] for a, b in pairwise(group) if b == a + 1 or len(group) == 2]
    # Among more than two, reject a sentence paired with a name, and the contexts of two words.
    is_same_kind = len(pairs) == 1 and len({*pairs[0]} & {*prose}) in (0, 2 * sentences)
    return pairs[0] if is_same_kind or len(texts) == 2 else []


def _has_ids(cells: Sequence[str], is_leading: bool) -> bool:
    """Whether `cells` are years, ids such as 0042, or row numbers in a column before the pair."""
    if not all(map(str.isdecimal, cells := list(filter(NUMBER.fullmatch, cells)))):
        return False
    values = list(map(int, cells))
    is_rising = values == sorted(values) and (len(values) > 11 or values[:2] in ([0, 1], [1, 2]))
    is_row_number = len(set(values)) == len(values) and (is_rising or len(values) > 101)
    is_padded = any(len(cell) > 2 and cell[0] == "0" for cell in cells)
    return (is_leading and is_row_number) or is_padded or all(1900 < n < 2100 for n in values)


def _has_split_cell(table: Table, cells: list[str], ends_with_text: bool) -> bool:
    """Whether a wide row may have an unquoted delimiter in its last text, or in its score."""
    extra = cells[max(table.width, len(table.header)) :]
    # STS sets append the sources of the two sentences to some rows.
    has_sources = len(extra) == 2 and (table.dialect.delimiter == "\t" or "://" in extra[0])
    return bool(extra) and not has_sources and (ends_with_text or extra[0].isdigit())


def _has_score(cells: Sequence[str]) -> bool:
    return len(cells) > 2 and any(map(NUMBER.fullmatch, cells))


SEMEVAL_INPUT = re.compile(r"(?P<series>STS\d*)\.input\.(?P<name>.+)\.txt")
TABLE_SUFFIXES = (".tsv", ".csv")


def read_sts_sets(
    locations: Location | Iterable[Location],
    columns: Columns | None = None,
    encoding: str | None = None,
) -> list[RatedPairs]:
    """Each location is a directory to search, a SemEval input file, or a table with scores."""
    if isinstance(locations, str | os.PathLike):
        locations = [locations]
    files = (file for location in locations for file in _find_set_files(os.fspath(location)))
    unique_files = {file if is_remote(file) else os.path.realpath(file): file for file in files}
    return [_read_set(file, columns, encoding) for file in unique_files.values()]


def _find_set_files(location: str) -> list[str]:
    if not os.path.isdir(location):
        return [location]
    paths = sorted(path for path in Path(location).rglob("[!.]*") if path.is_file())
    semeval = [str(path) for path in paths if SEMEVAL_INPUT.fullmatch(path.name)]
    tables = [str(path) for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    if not (semeval or tables):
        raise W2VError(f"{location}: holds no STS.input.NAME.txt, .tsv or .csv file")
    return semeval or tables


def _read_set(file: str, columns: Columns | None, encoding: str | None) -> RatedPairs:
    directory, basename = os.path.split(file)
    if not (match := SEMEVAL_INPUT.fullmatch(basename)):
        return read_pairs(file, columns, encoding, sentences=True)
    rated = _read_semeval(file, os.path.join(directory, match.expand(r"\1.gs.\2.txt")), encoding)
    return replace(rated, name=f"{Path(os.path.abspath(directory)).name}/{match['name']}")


def _read_semeval(input_file: str, score_file: str, encoding: str | None) -> RatedPairs:
    """The two files match line for line, and an empty line among the scores means unscored."""
    lines, scores = (list(stream_lines(file, encoding)) for file in (input_file, score_file))
    while lines and not lines[-1].strip():
        lines.pop()
    while len(scores) > len(lines) and not scores[-1].strip():
        scores.pop()
    if len(scores) != len(lines):
        raise W2VError(
            f"{score_file}: has {len(scores)} lines for the {len(lines)} of {input_file};"
            " each pair needs its line, an empty one if it has no score"
        )
    # From 2016 on, two more columns give the sentences' sources.
    width = 4 if is_majority(lambda line: line.rstrip().count("\t") >= 3, lines) else 2
    pairs, ratings, unrated_count = [], [], 0
    for line_number, (line, score) in enumerate(zip(lines, scores, strict=True), 1):
        if (rating := parse_rating(score.strip(), score_file, line_number)) is None:
            unrated_count += bool(line.strip())
        elif len(cells := line.split("\t")) < 2 or any(map(str.strip, cells[width:])):
            raise W2VError(
                f"{input_file}: line {line_number}: expected two sentences with a tab between"
                f" and none inside, and found {len(cells)} columns"
            )
        else:
            pairs.append((cells[0], cells[1]))
            ratings.append(rating)
    return RatedPairs(score_file, pairs, ratings, unrated_count)
