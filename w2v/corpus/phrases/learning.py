"""Finds pairs of words that go together, by the score of Mikolov et al. (2013)."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.encoded import BASELINE_BYTES, EncodedCorpus, Ids, WordCounts, encode_corpus
from w2v.corpus.phrases._pairs import PairTable
from w2v.corpus.phrases.joining import join_pass, join_table, write_text
from w2v.corpus.phrases.kept import KeptPhrases
from w2v.corpus.phrases.table import MAX_PASSES, Phrase, PhraseTable
from w2v.corpus.settings import DEFAULT_SETTINGS, CorpusSettings
from w2v.corpus.sources import Source, resolve_sources
from w2v.corpus.string_pool import get_words
from w2v.corpus.tokens import MARK_COUNT
from w2v.errors import SettingError, format_message, require
from w2v.io import Location, check_outputs, save_results
from w2v.io.table_output import check_table_output
from w2v.runtime.log import get_logger
from w2v.runtime.progress import track_progress
from w2v.runtime.resources import apply_limits, require_memory
from w2v.runtime.threads import ThreadPool, resolve_thread_count
from w2v.settings import NormalizeOption, Range, Settings, declare_field

MEMORY_REMEDY = (
    t"with w2v phrases or learn_phrases, raise `min_count` or use part of the text;"
    t" then apply that table to the whole"
)
# Keeps rounding to 32 bits from excluding a pair that is just within its limit.
ROUNDING_MARGIN = 1.001

type Pairs = NDArray[np.void]  # the slots of a PairTable

log = get_logger(__name__)


@dataclass(frozen=True)
class PhraseSettings(Settings):
    thresholds: tuple[float, ...] = declare_field(
        (100.0,),
        "Join pairs that score above this; higher gives fewer. A list makes one pass for each.",
        metavar="SCORE[,...]",
    )
    min_count: int = declare_field(
        5, "Subtract this from each pair's count, so that rare pairs are never joined.", Range(0)
    )
    strongest_first: bool = declare_field(
        False, "Where phrases overlap, 1 joins the higher score and 0 the leftmost."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= len(self.thresholds) <= MAX_PASSES, f"there may be 1 to {MAX_PASSES} passes")
        require(all(0 <= t < math.inf for t in self.thresholds), t"`thresholds` must be 0 or more")


CLASSIC = PhraseSettings()
# A threshold, one for each pass, all the settings, or the phrases themselves.
Phrases = float | Sequence[float] | PhraseSettings | PhraseTable
# The settings to learn phrases with, or known phrases, or neither.
type PhraseModel = PhraseSettings | KeptPhrases | None


class CountedText(NamedTuple):
    word_counts: WordCounts  # in the whole corpus, of at least the words that a phrase could have
    token_count: int  # in the whole corpus
    read_blocks: Callable[[], Iterator[Ids]]  # this process's partition
    length: int  # of that partition


class CountReducer:
    """The counts of the whole corpus, if this process holds all of it. MPI overrides both."""

    def count_words(self, corpus: EncodedCorpus, min_count: int) -> CountedText:
        token_count = int(corpus.counts[MARK_COUNT:].sum())
        return CountedText(corpus.word_counts, token_count, corpus.read_blocks, corpus.length)

    def merge_pairs(self, tables: list[Pairs], min_count: int) -> Pairs:
        """The pairs that occur more than `min_count` times."""
        return np.concatenate([slots[slots["value"] > min_count] for slots in tables])


ONE_PROCESS = CountReducer()


@apply_limits
def learn_phrases(
    source: Source,
    output: Location | None = None,
    settings: PhraseSettings = CLASSIC,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    *,
    save_table: Location | None = None,
) -> PhraseTable:
    """Find the phrases of a corpus, and write it to `output` with them joined."""
    sources = resolve_sources(source)
    check_phrase_outputs(output, save_table, sources.files)
    with encode_corpus(sources, corpus_settings, threads) as corpus:
        counts = corpus.counts[MARK_COUNT:]
        passes = _learn_passes(corpus, settings, threads)
        log.info(
            "Vocab size (unigrams + bigrams): %d\nWords in train file: %d",
            np.sum(counts >= settings.min_count) + sum(map(len, passes)),
            counts.sum(),
        )
        table = PhraseTable(passes, corpus_settings.normalize, settings.strongest_first)
        _save_outputs(corpus, output, table, save_table, corpus_settings.temp_directory)
    return table


@apply_limits
def apply_phrases(
    table: PhraseTable,
    source: Source,
    output: Location,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    *,
    save_table: Location | None = None,
) -> None:
    """Write a text with the phrases of `table` joined, normalised if the table's corpus was."""
    sources = resolve_sources(source)
    check_phrase_outputs(output, save_table, sources.files)
    settings = corpus_settings.inherit_normalization(table.normalize)
    with encode_corpus(sources, settings, threads) as corpus:
        join_table(corpus, table)
        _save_outputs(corpus, output, table, save_table, corpus_settings.temp_directory)


def resolve_phrase_model(requested: Phrases | None, inherited: KeptPhrases | None) -> PhraseModel:
    """The phrases of a training run: those `inherited` from `init`, else those `requested`."""
    if isinstance(requested, PhraseTable):
        phrases = KeptPhrases.from_table(requested)
        require(
            inherited is None or inherited.compute_digest() == phrases.compute_digest(),
            t"the model of `init` has phrases of its own, so it takes no other table",
        )
        return phrases
    if requested is None:
        return inherited
    if inherited is not None:
        log.info(t"`phrases` has no effect, since the model of `init` has phrases of its own")
        return inherited
    if isinstance(requested, PhraseSettings):
        return requested
    thresholds = np.atleast_1d(requested)
    if thresholds.dtype.kind not in "iuf" or thresholds.ndim > 1:
        raise SettingError(t"`phrases` takes thresholds such as (200, 100), not {requested!r:.60}")
    require(all(0 <= value < math.inf for value in thresholds), t"`phrases` must be 0 or more")
    return PhraseSettings(tuple(map(float, thresholds)))


def join_phrases(
    corpus: EncodedCorpus,
    model: PhraseModel,
    normalize: NormalizeOption,
    threads: int | None,
    totals: CountReducer = ONE_PROCESS,
) -> KeptPhrases | None:
    """Join the phrases in `corpus`, after learning them if `model` is settings, and return them."""
    if model is None:
        return None
    if isinstance(model, PhraseSettings):
        passes = _learn_passes(corpus, model, threads, totals)
        return KeptPhrases.from_table(PhraseTable(passes, normalize, model.strongest_first))
    log.info("Joining %d known phrases", len(model))
    join_table(corpus, model.table)
    return replace(model, normalize=normalize)


def _learn_passes(
    corpus: EncodedCorpus,
    settings: PhraseSettings,
    threads: int | None,
    totals: CountReducer = ONE_PROCESS,
) -> list[list[Phrase]]:
    """The phrases of each pass. They are joined in the corpus, in place."""
    passes: list[list[Phrase]] = []
    for threshold in settings.thresholds:
        text = totals.count_words(corpus, settings.min_count)
        min_count = min(settings.min_count, text.token_count)
        tables = _count_pairs(text, min_count, threshold, resolve_thread_count(threads))
        pairs = totals.merge_pairs(tables, min_count)
        del tables
        passes.append(_score_pairs(pairs, text, min_count, threshold))
        del text, pairs  # joining needs their memory
        log.info("Phrases in pass %d: %d", len(passes), len(passes[-1]))
        join_pass(corpus, passes[-1], settings.strongest_first)
    return passes


def _count_pairs(text: CountedText, min_count: int, threshold: float, threads: int) -> list[Pairs]:
    def check_growth(pair_count: int, required_bytes: int) -> None:
        subject = f"counting over {pair_count * threads:,} distinct pairs"
        total_bytes = required_bytes * threads + BASELINE_BYTES
        require_memory(total_bytes, subject, format_message(MEMORY_REMEDY))

    tables = [PairTable(check_growth) for _ in range(threads)]
    counts = text.word_counts.counts.astype(np.float32)
    limits = _compute_partner_limits(text, min_count, threshold)
    ids, position = np.empty(0, np.uint32), 0
    with (
        ThreadPool(threads) as pool,
        track_progress("counting pairs", "words", text.length) as counting,
    ):
        for block in text.read_blocks():
            ids = np.concatenate([ids[-1:], block])
            futures = [
                pool.submit(table.count, ids, counts, limits, partition, threads)
                for partition, table in enumerate(tables)
            ]
            for future in futures:
                future.result()
            counting.update(position := position + len(block))
    return [table.slots for table in tables]


def _compute_partner_limits(
    text: CountedText, min_count: int, threshold: float
) -> NDArray[np.float32]:
    """For each word a, the bound on count(b) for any phrase of a and b.

    As count(a b) <= count(a), a phrase needs
    count(b) < (1 - min_count / count(a)) * token_count / threshold. So pairs with a rare word or
    one like "the" need not be counted, which saves much of the time and memory.
    """
    counts = text.word_counts.counts
    limits = np.zeros(len(counts), np.float32)
    ids = MARK_COUNT + np.flatnonzero(counts[MARK_COUNT:] > min_count)
    best_case = (1 - min_count / counts[ids]) * text.token_count
    with np.errstate(divide="ignore", over="ignore"):
        limits[ids] = best_case / threshold * ROUNDING_MARGIN
    return limits


def _score_pairs(pairs: Pairs, text: CountedText, min_count: int, threshold: float) -> list[Phrase]:
    """score(a, b) = (count(a b) - min_count) * token_count / (count(a) * count(b))"""
    pairs = pairs[np.argsort(pairs["pair"])]  # so that ties do not depend on the threads
    lefts, rights = np.divmod(pairs["pair"].astype(np.intp), 1 << 32)
    counts = text.word_counts.counts
    products = counts[lefts].astype(np.float64) * counts[rights]
    scores = (pairs["value"] - min_count) * float(text.token_count) / products
    best = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > threshold)]
    words = (get_words(text.word_counts.string_pool, ids[best]) for ids in (lefts, rights))
    occurrences = pairs["value"][best].tolist()
    return list(map(Phrase, *words, occurrences, scores[best].tolist(), strict=True))


def check_phrase_outputs(
    output: Location | None, save_table: Location | None, inputs: Sequence[Location]
) -> None:
    check_outputs([output, save_table], inputs)
    check_table_output(output, formats=())
    check_table_output(save_table)


def _save_outputs(
    corpus: EncodedCorpus,
    output: Location | None,
    table: PhraseTable,
    save_table: Location | None,
    temp_directory: str,
) -> None:
    save_results(
        [(output, partial(write_text, corpus)), (save_table, table.save)],
        temp_directory,
        ignore_broken_pipe=True,
    )
