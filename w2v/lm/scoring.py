"""Scores text with any language model, as a stream."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import astuple, dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from w2v.corpus import NEWLINE, UNKNOWN, CorpusSettings, Source, read_blocks, resolve_sources
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.corpus.sources import Sources
from w2v.corpus.tokens import batch_lines, normalize_block
from w2v.errors import W2VError
from w2v.io import get_display_name
from w2v.lm.language_model import END, UNK, Ids, LanguageModel, is_predicted
from w2v.runtime.progress import track_progress
from w2v.runtime.threads import parallel_map

# A model that carries context over line ends resets it after this many non-empty lines.
# That raises perplexity only slightly, and lets it score many passages in one batch.
PASSAGE_LINES = 64


class LineScores(NamedTuple):
    """The scores of consecutive lines, with one value per line. Logarithms are to base 10."""

    log_probability: NDArray[np.float64]
    tokens: NDArray[np.int64]  # its words and its end, or 0 for an empty line
    unknown: NDArray[np.int64]
    unknown_log_probability: NDArray[np.float64]  # the unknown words' part of `log_probability`

    @property
    def perplexity(self) -> NDArray[np.float64]:
        """NaN for an empty line."""
        return _compute_perplexity(self.log_probability, self.tokens)


@dataclass(frozen=True)
class TextScore:
    """The sums of `LineScores` over a text."""

    log_probability: float
    tokens: int
    unknown: int
    unknown_log_probability: float

    @property
    def perplexity(self) -> float:
        return float(_compute_perplexity(self.log_probability, self.tokens))

    @property
    def known_perplexity(self) -> float:
        """The perplexity with the unknown words left out."""
        known = self.log_probability - self.unknown_log_probability
        return float(_compute_perplexity(known, self.tokens - self.unknown))

    @property
    def unknown_rate(self) -> float:
        """As a percentage of the tokens."""
        return 100 * self.unknown / self.tokens

    def add_lines(self, lines: LineScores) -> TextScore:
        pairs = zip(astuple(self), lines, strict=True)
        return TextScore(*(total + new.sum().item() for total, new in pairs))


EMPTY_SCORE = TextScore(0, 0, 0, 0)


def score_lines(
    model: LanguageModel,
    source: Source,
    settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    *,
    carry: bool = False,
) -> Generator[LineScores]:
    """Score each line as a sentence. Memory grows with the longest line, not with the text.

    With `carry`, a neural model conditions on the preceding lines of the same passage.
    A record counts as one line, so there is one score per record.
    """
    with closing(read_batches(model, source, settings, carry, one_line_per_record=True)) as batches:
        yield from parallel_map(partial(score_batch, model, carry), batches, threads)


def score_text(
    model: LanguageModel,
    source: Source,
    settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    *,
    carry: bool = True,
) -> TextScore:
    """Score a whole text, which has one sentence a line."""
    sources, score = resolve_sources(source), EMPTY_SCORE
    batches = read_batches(model, sources, settings, carry)
    with closing(batches), track_progress("scoring", "tokens") as scoring:
        for lines in parallel_map(partial(score_batch, model, carry), batches, threads):
            score = score.add_lines(lines)
            scoring.update(score.tokens)
    if not score.tokens:
        raise create_no_words_error(sources)
    return score


def create_no_words_error(sources: Sources) -> W2VError:
    name = get_display_name(sources.files[0]) if len(sources.files) == 1 else "the text"
    return W2VError(f"{name}: holds no words")


def read_batches(
    model: LanguageModel,
    source: Source,
    settings: CorpusSettings,
    carry: bool,
    one_line_per_record: bool = False,
) -> Generator[Ids]:
    """The tokens of whole lines, or of whole passages, for `score_batch`."""
    with closing(read_blocks(source, settings, one_line_per_record=one_line_per_record)) as blocks:
        normalize = model.normalize or settings.normalize
        texts = (
            normalize_block(b.text, normalize) if normalize and not b.verbatim else b.text
            for b in blocks
        )
        batches = batch_lines(map(model.word_index.encode, texts), model.lines_per_batch)
        if carry and model.carries:
            batches = _regroup_by_passage(batches, max(1, model.lines_per_batch // PASSAGE_LINES))
        yield from batches


def score_batch(model: LanguageModel, carry: bool, tokens: Ids) -> LineScores:
    is_unknown, line_ends = tokens == UNKNOWN, np.flatnonzero(tokens == NEWLINE)
    ids = tokens.copy()
    ids[is_unknown], ids[line_ends] = UNK, END
    predicted = is_predicted(ids)
    scores = np.zeros(len(ids))
    if carry and model.carries:
        passage_stops = _find_nonempty_line_stops(tokens)[PASSAGE_LINES - 1 :: PASSAGE_LINES]
        stops = predicted.cumsum()[np.append(passage_stops, len(tokens)) - 1]
        lengths = np.diff(stops, prepend=0)
        scores[predicted] = model.passage_log_probabilities(ids[predicted], lengths)
    else:
        scores[predicted] = model.log_probabilities(ids[predicted])
    line_starts = np.append(0, line_ends[:-1] + 1)
    columns = scores, predicted, is_unknown, scores * is_unknown
    return LineScores(*(np.add.reduceat(column, line_starts) for column in columns))


def _regroup_by_passage(batches: Iterable[Ids], passage_count: int) -> Iterator[Ids]:
    """Batches of `passage_count` whole passages. The last may be shorter."""
    pending: list[Ids] = []
    lines = remaining = passage_count * PASSAGE_LINES
    for batch in batches:
        stops = _find_nonempty_line_stops(batch)
        *finished, rest = np.split(batch, stops[remaining - 1 :: lines])
        remaining = (remaining - len(stops)) % lines or lines
        for part in finished:
            yield np.concatenate([*pending, part])
            pending = []
        pending.append(rest)
    if any(map(len, pending)):
        yield np.concatenate(pending)


def _find_nonempty_line_stops(tokens: Ids) -> NDArray[np.intp]:
    is_end = tokens == NEWLINE
    return np.flatnonzero(is_end[1:] & ~is_end[:-1]) + 2


def _compute_perplexity(log_probability: ArrayLike, tokens: ArrayLike) -> NDArray[np.float64]:
    with np.errstate(invalid="ignore", over="ignore"):
        perplexity: NDArray[np.float64] = 10.0 ** -(np.asarray(log_probability) / tokens)
    return perplexity
