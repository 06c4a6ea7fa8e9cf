"""Scores a model after each epoch, on analogies, rated word pairs or sessions."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from tempfile import TemporaryDirectory
from typing import Literal, get_args

import numpy as np

from w2v.corpus import CorpusSettings, Sources, split_words
from w2v.corpus.kinds import detect_corpus_kind
from w2v.corpus.text import read_blocks
from w2v.corpus.tokens import to_text
from w2v.errors import W2VError, format_message, require
from w2v.evaluation.analogies import Section, evaluate_analogies, read_questions
from w2v.evaluation.lookup import find_rows
from w2v.evaluation.pairs import evaluate_pairs
from w2v.evaluation.ratings import NUMBER, SCORE_NAME, RatedPairs, read_pairs
from w2v.io import Location, get_display_name, open_input, stream_lines
from w2v.io.locations import is_stream, translate_os_errors
from w2v.io.tables import BLANKS, SAMPLE_LINES, detect_dialect, is_majority, split_line
from w2v.runtime.log import get_logger
from w2v.vectors import WordVectors
from w2v.word2vec.model import Word2Vec
lazy from w2v.evaluation.next_items import SessionQuestions, read_session_questions
lazy from w2v.items.sessions import Sketch

type Kind = Literal["analogies", "pairs", "sessions"]
type Scores = dict[str, float]

KINDS = get_args(Kind.__value__)
ANALOGY_WORD_COUNT = 30_000
TOP = 10
SAMPLE_BLOCK_COUNT = 2  # the first may be very short
# Lines of ids are a table only if this fraction of them has the same width.
MIN_TABLE_FRACTION = 0.9
FRACTION = re.compile(r"[-+]?\d*[.,]\d+")
REMEDY = "keep only the columns of the two words and the score"  # `train` has no `columns`
SCORE_FORMATS = frozendict(spearman=".4f", pearson=".4f", ndcg=".4f")

log = get_logger(__name__)


class Evaluator:
    """The `evaluator` of `train` and `train_model`. `scores` gains a dictionary each epoch.

    The file's `kind` is detected unless `eval_kind` gives it.
    `report` gets a line for each epoch.
    """

    def __init__(
        self,
        location: Location,
        eval_kind: Kind | None = None,
        report: Callable[[str], object] = log.info,
    ) -> None:
        require(eval_kind in (None, *KINDS), t"`eval_kind` must be one of {', '.join(KINDS)}")
        self.location, self._requested_kind, self._report = location, eval_kind, report
        self.kind = eval_kind
        self.scores: list[Scores] = []
        self._questions: list[Section] | RatedPairs | SessionQuestions | None = None
        self._sessions: Location | list[list[str]] = location

    def read_file(self, corpus: Sources, settings: CorpusSettings, has_sessions: bool) -> None:
        """Refuse a wrong or ambiguous file, before the run reads its `corpus`.

        `has_sessions` says that the run's parameters are those for sessions.
        """
        self.scores, self._questions = [], None
        with _spool_stream(self.location, settings.temp_directory) as path:
            kind, is_corpus = self._requested_kind, _is_among(path, corpus)
            has_records = kind in (None, "sessions") and _has_field(path, settings)
            if not has_records:
                settings = replace(settings, field=None, group_by=None, order_by=None)
            if not kind and (has_records or is_corpus):
                kind = "sessions"
            self.kind = kind = kind or _detect_kind(path, settings.encoding, has_sessions)
            if kind != "sessions":
                read = read_questions if kind == "analogies" else partial(read_pairs, remedy=REMEDY)
                self._questions = read(path)
                return
            is_assumed = self._requested_kind or has_sessions
            sample = [] if is_assumed else _read_lines(path, settings, SAMPLE_BLOCK_COUNT)
            if detect_corpus_kind(sample) == "text":
                raise W2VError(
                    t"{get_display_name(path)}: is running text, not analogies, rated pairs or"
                    t" sessions; if its words are items, give `eval_kind=sessions`"
                )
            self._settings = settings
            if path != self.location:
                self._sessions = _read_lines(path, settings)
                self._settings = CorpusSettings(temp_dir=settings.temp_dir)

    def check_model(self, model: Word2Vec, compute_sketch: Callable[[], Sketch] | None) -> None:
        """Refuse a file that the model cannot score, or whose answers it is about to train on."""
        words, counts = model.vocabulary.words, model.vocabulary.counts
        rows = np.ones((len(words), 1), np.float32)
        vocabulary = WordVectors(words, rows, counts=counts, normalize=model.normalize)
        name = get_display_name(self.location)
        if self.kind == "sessions":
            sketch = compute_sketch() if compute_sketch else None
            self._questions = read_session_questions(
                vocabulary, sketch, self._sessions, name, self._settings
            )
        elif isinstance(rated := self._questions, RatedPairs) and not model.settings.maxn:
            known = find_rows(chain.from_iterable(rated.pairs), vocabulary, case_sensitive=False)
            has_vector = (all(w in known or w in vocabulary for w in pair) for pair in rated.pairs)
            if (pair_count := sum(has_vector)) < 2:
                raise W2VError(
                    f"{name}: the vocabulary has both words of {pair_count} of its"
                    f" {len(rated.pairs)} pairs, and a correlation needs at least 2"
                )

    def score_epoch(self, model: Word2Vec, epoch: int) -> None:
        """A failure is reported, and does not end the run."""
        try:
            scores, scored, total = self._compute_scores(model.vectors())
        except Exception as error:
            cause = "out of memory" if isinstance(error, MemoryError) else error
            self._report(format_message(t"`eval` could not score epoch {epoch}: {cause}"))
            return
        self.scores.append({"epoch": epoch, **scores, "scored": scored, "total": total})
        values = (f"{key}={value:{SCORE_FORMATS.get(key, '.2f')}}" for key, value in scores.items())
        self._report(f"epoch={epoch} {' '.join(values)} scored={scored}/{total}")

    def _compute_scores(self, vectors: WordVectors) -> tuple[Scores, int, int]:
        """The scores, the number of questions that the vectors know, and the number of all."""
        questions = self._questions
        assert questions is not None
        if isinstance(questions, list):
            result = evaluate_analogies(vectors, questions, ANALOGY_WORD_COUNT)
            parts = {"accuracy": result.total}
            parts |= {"semantic": result.semantic, "syntactic": result.syntactic}
            accuracies = {key: part.accuracy for key, part in parts.items()}
            return accuracies, result.total.scored, result.total.total
        if isinstance(questions, RatedPairs):
            pairs = evaluate_pairs(vectors, questions)
            return {"spearman": pairs.spearman, "pearson": pairs.pearson}, pairs.scored, pairs.total
        hit_rate, ndcg, scored = questions.score_cosine(vectors, TOP)
        return {"hit_rate": hit_rate, "ndcg": ndcg}, scored, len(questions.endings.queries)


@contextmanager
def _spool_stream(location: Location, temp_directory: str) -> Iterator[Location]:
    """A location that can be read repeatedly. Errors name the original."""
    if not is_stream(location) or os.path.isdir(location):
        yield location
        return
    with translate_os_errors(temp_directory), TemporaryDirectory(dir=temp_directory) as directory:
        path = os.path.join(directory, "stream")
        with open_input(location) as source, open(path, "wb") as copy:
            shutil.copyfileobj(source, copy)
        try:
            yield path
        except W2VError as error:
            raise W2VError(str(error).replace(path, get_display_name(location))) from None


def _is_among(location: Location, corpus: Sources) -> bool:
    return os.path.realpath(location) in map(os.path.realpath, corpus.files)


def _read_lines(
    location: Location, settings: CorpusSettings, block_count: int | None = None
) -> list[list[str]]:
    with closing(read_blocks(location, settings, allow_tables=True)) as blocks:
        text = b"".join(block.text for block in islice(blocks, block_count))
    return [split_words(to_text(line)) for line in text.splitlines()]


def _has_field(location: Location, settings: CorpusSettings) -> bool:
    """Whether the file has records with the corpus's field."""
    with suppress(W2VError):
        ungrouped = replace(settings, group_by=None, order_by=None, normalize=False)
        return settings.field is not None and bool(_read_lines(location, ungrouped, 1))
    return False


def _read_sample(location: Location, encoding: str | None) -> list[str]:
    lines = stream_lines(location, encoding, "analogies, rated pairs or sessions")
    return [line for line in islice(lines, SAMPLE_LINES) if line.strip() and line[0] != "#"]


def _detect_kind(location: Location, encoding: str | None, has_sessions: bool) -> Kind:
    """Analogies and pairs are tables, and sessions are lines of any length between blanks."""
    name = get_display_name(location)
    if not (lines := _read_sample(location, encoding)):
        raise W2VError(f"{name}: is empty")
    dialect = detect_dialect("\n".join([*lines, ""]))
    rows = [split_line(line, dialect) for line in lines]
    width, row_count = Counter(map(len, rows)).most_common(1)[0]
    if any(re.match(r":\s*\w", line) for line in lines) and any(len(row) == 4 for row in rows):
        return "analogies"
    has_fractions = is_majority(lambda row: any(map(FRACTION.fullmatch, row)), rows)
    has_ratings = has_fractions or is_majority(_has_two_words_and_number, rows)
    has_ids = not has_ratings and detect_corpus_kind(rows[1:] or rows) in ("sessions", "walks")
    has_header = has_ids and any(map(SCORE_NAME.fullmatch, rows[0]))
    if dialect.delimiter in BLANKS and not (has_fractions or has_header):
        is_table = 2 * row_count > len(rows) and width > 2
        if has_sessions or has_ids:
            is_table &= row_count >= MIN_TABLE_FRACTION * len(rows) and width < 5
        is_numeric = is_majority(lambda row: all(map(NUMBER.fullmatch, row)), rows)
        if is_table and not has_ratings and (is_numeric or (has_sessions and width == 4)):
            other = "pairs" if width == 3 else "analogies"
            raise W2VError(
                t"{name}: can be read as {other} or sessions; say which with `eval_kind`"
            )
        if is_table and not has_ratings and width != 4:
            is_table = width == 3 and not (has_sessions or has_ids)
        # Two words on every line are more likely pairs without their ratings.
        if not is_table and (has_sessions or has_ids or width > 2 or row_count < len(rows)):
            return "sessions"
    if has_ratings or has_header:
        return "analogies" if width > 4 and _has_unrated_questions(location) else "pairs"
    if width >= 4:
        return "analogies"
    raise W2VError(
        t"{name}: expected analogies of four words, pairs with a rating, or sessions of various"
        t" lengths, and found {lines[0][:40]!r}; for sessions, give `eval_kind=sessions`"
    )


def _has_two_words_and_number(cells: Sequence[str]) -> bool:
    return 0 < sum(map(bool, map(NUMBER.fullmatch, cells))) <= len(cells) - 2


def _has_unrated_questions(location: Location) -> bool:
    """Whether the file is valid as analogies, so that its numbers are only their ids."""
    with suppress(W2VError):
        return not is_majority(_has_two_words_and_number, read_questions(location)[0][1])
    return False
