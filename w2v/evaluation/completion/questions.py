"""Reads tables of completion questions, and of their answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_lowercase as LETTERS

from w2v.errors import W2VError, require
from w2v.io import Location
from w2v.io.tables import (
    ANY_BLANKS,
    DELIMITERS,
    ID_NAME,
    Table,
    filter_columns,
    get_cell,
    parse_columns,
)

# The columns of the sentence and of the first and the last candidate, counted from 1.
Columns = tuple[int, int, int]
type Answers = dict[str, tuple[int, str]]  # by question id: the line number and the answer's text

BLANK = re.compile(r"___+")
# A letter as in `c`, `C)` or `(c)`, or a number.
LABEL = re.compile(r"\(?([a-z])[).]?|([0-9]{1,2})(?:\.0)?", re.IGNORECASE | re.ASCII)
NUMBER = re.compile(r"[-+]?[0-9][0-9.,]*%?")
ANSWER_NAME = re.compile(r"(?i)((correct|right)[_ .])?answer|label|correct|solution")
CANDIDATE_NAME = re.compile(
    rf"(?i)(?:opt|option|choice|candidate|alternative|ans|answer|ending|word)?"
    rf"[ _.-]?(?:{LABEL.pattern})"
)
CATEGORY_RATIO = 5  # a categorical column has this many times fewer distinct values than candidates
COLUMNS_REMEDY = t"choose the columns with `columns=SENTENCE FIRST LAST`"


@dataclass(frozen=True)
class Question:
    id: str
    sentence: str  # with ___ for the missing word
    candidates: Sequence[str]
    answer: int | None = None  # an index into `candidates`

    def __post_init__(self) -> None:
        blank_count, count = len(BLANK.findall(self.sentence)), len(self.candidates)
        require(
            blank_count == 1, f"the sentence needs one blank, written ___, and has {blank_count}"
        )
        require(2 <= count <= len(LETTERS), f"a question takes 2 to 26 candidates, not {count}")
        require(all(self.candidates), "a candidate is empty")
        require(self.answer in (None, *range(count)), f"there is no candidate {self.answer}")

    @property
    def sides(self) -> list[str]:
        """The text before the blank and after it."""
        return BLANK.split(self.sentence)


def read_completion_questions(
    location: Location,
    answers: Location | None = None,
    columns: Columns | None = None,
    encoding: str | None = None,
) -> list[Question]:
    """Read rows of an optional id, a sentence, its candidates and an optional answer.

    The table `answers`, of ids and answers, replaces the answer column.
    """
    table = Table(location, lambda row: row[2:] and _has_blank(row), DELIMITERS, encoding)
    table.require_rows("a sentence with a blank (___) and its candidates")
    table.skip_header(lambda row: row[1:] and _has_blank(row), _is_probable_question)
    sentence, candidates, answer = _find_columns(table, columns)
    id_columns = filter_columns(
        (index for index in range(sentence) if index not in (answer, *candidates)),
        lambda index: index >= table.index_count,
    )
    id_columns = table.find_columns(ID_NAME)[:1] or id_columns
    questions: dict[str, Question] = {}
    answer_cells: Answers = {}
    for cells in table:
        if len(cells) <= max([sentence, *candidates]):
            raise table.create_row_error(f"{table.width} columns")
        if len(cells) > max(table.width, len(table.header)) and not columns:
            remedy = f"quote any cell that holds {table.dialect.delimiter!r}"
            raise table.create_row_error(f"{table.width} columns", remedy)
        key = next(filter(None, (get_cell(cells, i) for i in id_columns)), str(len(questions) + 1))
        try:
            require(key not in questions, f"the id {key[:40]!r} is used twice")
            questions[key] = Question(key, cells[sentence], [cells[i] for i in candidates])
        except W2VError as error:
            raise table.create_error(error) from None
        answer_cells[key] = table.line_number, get_cell(cells, answer or 0)
    labels = [_parse_label(get_cell(table.header, index)) for index in candidates]
    first_number = next((n for n in (0, 1) if labels == list(range(n, n + len(labels)))), None)
    if answers is not None and answers != location:
        table, answer_cells = _read_answers(answers, encoding, questions)
    elif answer is None:
        if answers is not None:
            raise W2VError(f"{table.name}: has no column of answers")
        return list(questions.values())
    indices = _resolve_answers(table, answer_cells, questions, first_number)
    return [replace(q, answer=index) for q, index in zip(questions.values(), indices, strict=True)]


def _has_blank(cells: list[str]) -> bool:
    return any(map(BLANK.search, cells))


def _is_probable_question(cells: list[str]) -> bool:
    """Keeps a first question that lacks its blank from being skipped as a header."""
    return len(cells) > 2 and (cells[0].isdecimal() or any(c.count(" ") > 1 for c in cells[:2]))


def _find_columns(table: Table, columns: Columns | None) -> tuple[int, list[int], int | None]:
    """The sentence, the candidates and the answer. Unless named, candidates follow the sentence."""
    if columns:
        sentence, first, last = parse_columns(columns, 3)
        selected = list(range(first, min(last, table.width) + 1))
        return sentence, selected, _find_answer_column(table, sentence, selected)
    blank_counts = [sum(bool(BLANK.search(cell)) for cell in cells) for cells in table.columns]
    sentence, numbered = blank_counts.index(max(blank_counts)), table.find_columns(CANDIDATE_NAME)
    if len(numbered) < 2 or numbered[0] <= sentence <= numbered[-1]:
        numbered = []
    answer = _find_answer_column(table, sentence, numbered)
    if numbered:  # a column named `correct` may hold the right candidate itself
        named = {i for i in table.find_columns(ANSWER_NAME) if i > sentence} - {answer}
        if named:
            return sentence, sorted({*numbered, *named}), answer
        return sentence, sorted(numbered, key=lambda i: _parse_label(table.header[i])), answer
    excluded = (answer, *table.find_columns(ID_NAME))
    candidates = [index for index in range(sentence + 1, table.width) if index not in excluded]
    if len(candidates) < 2 < table.width - table.index_count and sentence > 1:
        raise table.create_row_error("candidates after the sentence", COLUMNS_REMEDY)
    values = [table.columns[index] for index in candidates[: len(LETTERS)]]
    for index, cells in zip(candidates, values if len(table.sample) > 1 else [], strict=False):
        if sum(_is_unlike_candidates(cells, other) for other in values) > 1:
            raise table.create_row_error(f"candidates in column {index + 1}", COLUMNS_REMEDY)
    return sentence, candidates, answer


def _find_answer_column(table: Table, sentence: int, candidates: list[int]) -> int | None:
    """The column that is named so, or else the last one if it holds labels or repeats a cell."""
    named, last = table.find_columns(ANSWER_NAME), table.width - 1
    rows = list(zip(*table.columns, strict=True))
    label_counts = [sum(bool(LABEL.fullmatch(cell)) for cell in cells) for cells in table.columns]
    if not candidates and len(table.header) - 1 in named:
        return last  # even under a header that has one name for all the candidates
    for index in named + ([last] if candidates and last not in candidates else []):
        answer_count = label_counts[index] + sum(row.count(row[index]) > 1 for row in rows)
        is_after_candidates = index in named and index > max(candidates, default=last)
        if 2 * answer_count > len(rows) or is_after_candidates:
            return index
    # Without names, answers repeat a candidate, or are labels where the column before has words.
    has_repeats = all(row[last] in row[sentence + 1 : last] for row in rows)
    has_labels = label_counts[last - 1] < label_counts[last] >= len(rows) / 2
    has_labels &= {*table.columns[last]} != {"a"} and last > sentence + 2
    return last if not candidates and (has_repeats or has_labels) else None


def _is_unlike_candidates(cells: Sequence[str], candidates: Sequence[str]) -> bool:
    """Whether `cells` look like categories, scores or notes beside the column `candidates`."""
    return (
        len(set(cells)) * CATEGORY_RATIO <= len(set(candidates))
        or (all(map(NUMBER.fullmatch, cells)) and not any(map(NUMBER.fullmatch, candidates)))
        or "".join(cells).count(" ") > "".join(candidates).count(" ") + 2 * len(cells)
    )


def _parse_label(name: str) -> int:
    """The number in a candidate's column name, or the code point of its letter, or else -1."""
    if not (match := CANDIDATE_NAME.fullmatch(name)):
        return -1
    return int(match[2]) if match[2] else ord(match[1].lower()[0])


def _read_answers(
    location: Location, encoding: str | None, questions: dict[str, Question]
) -> tuple[Table, Answers]:
    """Each question's answer: by its id, or by its position if the file has only one column."""

    def has_id(cells: list[str]) -> bool:
        return len(cells) > 1 and bool(
            cells[0] in questions or any(map(LABEL.fullmatch, cells[1:]))
        )

    table = Table(location, has_id, (*DELIMITERS, ANY_BLANKS), encoding)
    if len(table.sample) == 1 and any(map(ANSWER_NAME.fullmatch, table.cells)):
        table.require_rows("an answer")
    table.skip_header(has_id if table.width else lambda cells: LABEL.fullmatch(cells[0]))
    answer_column = next(iter(table.find_columns(ANSWER_NAME)), None)
    # Beside only the answers, a data frame's index holds the ids.
    first_column = table.index_count if table.width > table.index_count + 1 else 0
    id_column = next(iter(table.find_columns(ID_NAME)), first_column)
    keys_in_order = iter(questions)
    answers: Answers = {}
    for cells in table:
        key = next(filter(None, cells[id_column:]), "") if table.width else next(keys_in_order, "")
        if not table.width and (cells[1:] or not key):
            raise table.create_row_error(f"ids and answers, or {len(questions)} answers in order")
        if key in answers:
            raise table.create_error(f"question {key[:40]!r} is answered twice")
        if key not in questions or (table.width and not cells[1:]):
            continue
        if answer_column is None and cells[-len(words := questions[key].candidates) :] == words:
            raise table.create_error("holds a question, and no answer after it")
        answer = cells[-1] if answer_column is None else get_cell(cells, answer_column)
        answers[key] = table.line_number, answer
    if missing := [key for key in questions if key not in answers]:
        raise W2VError(f"{table.name}: has no answer to question {missing[0][:40]!r}")
    return table, answers


def _resolve_answers(
    table: Table, answers: Answers, questions: dict[str, Question], first_number: int | None
) -> list[int | None]:
    """The index of each answer, if exactly one reading of all the answers is valid.

    They are all words or all labels, since `a` can be either. Numbers count from `first_number`,
    which the header gives, or else from 0 or 1. An answer 0 shows that they count from 0.
    """
    line_numbers, texts = zip(*(answers[key] for key in questions), strict=True)
    candidates = [question.candidates for question in questions.values()]
    count = len(candidates[0])

    def read_labels(start: int) -> list[int | None]:
        labels = {label: i for i in range(count) for label in (LETTERS[i], str(i + start))}
        return [labels.get(text.lower().removesuffix(".0").strip("().")) for text in texts]

    starts = [0, 1] if first_number is None else [first_number]
    if any(text in ("0", "0.0") for text in texts):
        starts = [0]
    as_words = [c.index(t) if t in c else None for c, t in zip(candidates, texts, strict=True)]
    readings = [*map(read_labels, starts), as_words]
    indices = min(readings, key=lambda reading: reading.count(None))
    if None in indices:
        row = indices.index(None)
        ranges = " or ".join(f"from {start} to {start + count - 1}" for start in starts)
        cause = f"is not a letter from a to {LETTERS[count - 1]}, a number {ranges}, or a candidate"
    elif others := [reading for reading in readings if None not in reading and reading != indices]:
        row = next(i for i, index in enumerate(indices) if index != others[0][i])
        first, second = (
            candidates[row][reading[row] or 0][:40] for reading in (indices, others[0])
        )
        cause = f"may mean {first!r} or {second!r}; write the answers as letters, such as (a)"
        if others[0] is not as_words:
            cause += ", or number the candidates from 0 or 1 in the questions' header"
    else:
        return indices
    table.line_number = line_numbers[row]
    raise table.create_error(f"the answer {texts[row][:40]!r} {cause}")
