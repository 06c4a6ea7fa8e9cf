"""Reads analogy questions, and scores vectors on them by the rules of compute-accuracy."""

import csv
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from w2v.corpus.tokens import SENTENCE_END, lower_case
from w2v.errors import W2VError, require
from w2v.evaluation.lookup import find_casings
from w2v.io import Location
from w2v.io.tables import ANY_BLANKS, DELIMITERS, ID_NAME, INDEX_NAME, Table, get_cell
from w2v.vectors import Method, Query, VectorIndex, WordVectors

# A is to B as C is to D.
Question = tuple[str, str, str, str]
Section = tuple[str, list[Question]]

UNNAMED_SECTION = "questions"
WORD_COLUMN_NAME = re.compile(r"(?i)(?:w|word|term|item|v|x|_c|column)?[ _.-]?([0-4a-d])")
ANSWER_COLUMN_NAME = re.compile(r"(?i)target|answer|expected|gold|solution")
SECTION_COLUMN_NAME = re.compile(r"(?i)section|type|category|relation")
HEADER_REMEDY = "in a wider table, name their columns word1, word2, word3 and word4 in a header row"


def read_questions(location: Location, encoding: str | None = None) -> list[Section]:
    table = Table(location, _has_question_width, (*DELIMITERS, ANY_BLANKS), encoding)
    # In the classic format, a first line such as `a b c d` is a question.
    dialect = table.dialect
    is_classic = (dialect.delimiter, dialect.quoting, table.width) == (
        ANY_BLANKS,
        csv.QUOTE_NONE,
        4,
    )

    def is_data_row(cells: list[str]) -> bool:
        if not is_classic and _is_header(cells):
            return False
        return _is_section(cells) or (len(cells) in (4, table.width) and _has_question_width(cells))

    if not any(map(_is_section, table.sample)):
        table.require_rows("four words", is_data_row)
    table.skip_header(is_data_row)
    word_columns, section_columns, width = _find_columns(table)
    get_words = itemgetter(*word_columns)
    sections: list[Section] = []
    for cells in table:
        if _is_section(cells):
            sections.append((" ".join(cells)[1:].strip() or UNNAMED_SECTION, []))
            continue
        a, b, c, d = get_words(cells + [""] * width)
        if a and b and c and d and len(cells) <= width and cells[0] != "#":
            name = get_cell(cells, section_columns[0]) if section_columns else ""
            if not sections or (name and name != sections[-1][0]):
                sections.append((name or UNNAMED_SECTION, []))
            sections[-1][1].append((a, b, c, d))
        elif not cells[0].startswith("#"):
            is_wide = len(cells) == table.width > width
            raise table.create_row_error("four words", HEADER_REMEDY if is_wide else "")
    if not any(questions for _, questions in sections):
        raise W2VError(f"{table.name}: has no questions; each is a line of four words")
    return _merge_sections(sections) if section_columns else sections


def _find_columns(table: Table) -> tuple[list[int], list[int], int]:
    """The columns of A, B, C and D, those of section names, and the maximum width of a row."""
    word_columns = _find_word_columns(table.header)
    if not word_columns and not (0 < table.width == len(table.header) and _is_header(table.header)):
        return [0, 1, 2, 3], [], 4
    section_columns = table.find_columns(SECTION_COLUMN_NAME)
    if not word_columns:
        excluded = {*section_columns, *table.find_columns(ID_NAME)}
        word_columns = [i for i in range(table.index_count, table.width) if i not in excluded]
    if len(word_columns) != 4:
        raise table.create_row_error("four words", HEADER_REMEDY)
    return word_columns, section_columns, max(table.width, len(table.header))


def _find_word_columns(header: list[str]) -> list[int]:
    """The columns that `header` numbers in sequence, of which the last may be named `target`."""
    matches = enumerate(WORD_COLUMN_NAME.fullmatch(name) for name in header)
    numbered = sorted((match[1].lower(), index) for index, match in matches if match)
    labels, columns = "".join(label for label, _ in numbered), [index for _, index in numbered]
    if labels in ("012", "123", "abc"):
        columns += [i for i, name in enumerate(header) if ANSWER_COLUMN_NAME.fullmatch(name)]
    return columns if len(columns) == 4 and labels in "01234 abcd" else []


def _merge_sections(sections: list[Section]) -> list[Section]:
    """Join sections of the same name, since a table's rows may be in any order."""
    merged: dict[str, list[Question]] = {}
    for name, questions in sections:
        merged.setdefault(name, []).extend(questions)
    return list(merged.items())


def _is_header(cells: list[str]) -> bool:
    has_id = len(cells) > 4 and ID_NAME.fullmatch(cells[0][:100])
    has_names = sum(bool(re.fullmatch(r"(?i)word[ _.]?[1-4]", cell)) for cell in cells) > 1
    return bool(has_id or has_names or INDEX_NAME.fullmatch(cells[0]) or _find_word_columns(cells))


def _is_section(cells: list[str]) -> bool:
    # A question may start with a word such as `:)`.
    return cells[0].startswith(":") and (len(cells) == 1 or cells[0] == ":")


def _has_question_width(cells: list[str]) -> bool:
    return len(cells) >= 4 and cells[0] not in ("#", ":")


SYNTACTIC_SECTION = re.compile(r"gram|syn(ta|[^a-z]|$)", re.IGNORECASE)  # but not `synonyms`


@dataclass(frozen=True)
class Metrics:
    right: int = 0
    scored: int = 0  # questions whose four words are known
    total: int = 0

    def __add__(self, other: Metrics) -> Metrics:
        return Metrics(
            self.right + other.right, self.scored + other.scored, self.total + other.total
        )

    @property
    def accuracy(self) -> float:
        return _compute_percentage(self.right, self.scored)

    @property
    def coverage(self) -> float:
        return _compute_percentage(self.scored, self.total)

    @property
    def overall_accuracy(self) -> float:
        """The accuracy if a question with an unknown word counts as wrong."""
        return _compute_percentage(self.right, self.total)


class Mistake(NamedTuple):
    section: str
    question: Question
    answer: str


@dataclass(frozen=True)
class AnalogyScores:
    sections: list[tuple[str, Metrics]]
    mistakes: list[Mistake]
    candidates: int  # the number of rows that were searched

    @property
    def total(self) -> Metrics:
        return self.semantic + self.syntactic

    @property
    def semantic(self) -> Metrics:
        return sum((m for name, m in self.sections if not SYNTACTIC_SECTION.match(name)), Metrics())

    @property
    def syntactic(self) -> Metrics:
        return sum((m for name, m in self.sections if SYNTACTIC_SECTION.match(name)), Metrics())


def evaluate_analogies(
    vectors: WordVectors,
    questions: Location | Sequence[Section],
    threshold: int = 0,
    *,
    case_sensitive: bool = False,
    method: Method = "add",
    encoding: str | None = None,
) -> AnalogyScores:
    """Answer the questions from the first `threshold` words, or from all if it is 0."""
    require(threshold >= 0, "the threshold must be 0 or more")
    if isinstance(questions, str | os.PathLike):
        questions = read_questions(questions, encoding)
    words = vectors.spellings[:threshold] if 0 < threshold < len(vectors) else vectors.spellings
    all_questions = [question for _, section in questions for question in section]
    fold_case = None if case_sensitive else lower_case
    casings = find_casings(chain.from_iterable(all_questions), words, fold_case, vectors.counts)
    excluded = [] if vectors.include_sentence_end else vectors.rows([SENTENCE_END]).tolist()
    answers = answer_analogies(vectors.index, all_questions, casings, len(words), method, excluded)

    results, mistakes = [], []
    for name, section in questions:
        scored = [(question, answers[question]) for question in section if question in answers]
        wrong = [
            Mistake(name, question, words[row] if row >= 0 else "")
            for question, row in scored
            if row not in casings[question[3]]
        ]
        results.append((name, Metrics(len(scored) - len(wrong), len(scored), len(section))))
        mistakes += wrong
    return AnalogyScores(results, mistakes, len(words))


def answer_analogies[Q: Sequence[str]](
    index: VectorIndex,
    questions: Iterable[Q],
    casings: Mapping[str, list[int]],
    row_count: int,
    method: Method = "add",
    excluded: Sequence[int] = (),
    *,
    exclude_casings: bool = False,
) -> dict[Q, int]:
    """The best of the first `row_count` rows, for each question whose words are all in `casings`.

    The row is -1 if no candidate remains. With `exclude_casings`, no casing of A, B or C is one.
    """
    known = list(filter(set(casings).issuperset, questions))
    queries = [
        Query.analogy([a[0], b[0], c[0]], a + b + c if exclude_casings else ())
        for a, b, c, _ in (map(casings.__getitem__, question) for question in known)
    ]
    matches = index.search(queries, 1, method, range(row_count), excluded=excluded)
    return dict(zip(known, matches.rows[:, 0].tolist(), strict=True))


def _compute_percentage(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
