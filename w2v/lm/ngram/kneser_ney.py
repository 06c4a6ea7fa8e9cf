"""Estimates an n-gram model by interpolated modified Kneser-Ney (Chen and Goodman 1998)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import CorpusSettings, Source, Vocabulary, encode_corpus
from w2v.corpus.settings import DEFAULT_SETTINGS
from w2v.errors import W2VError
from w2v.lm.language_model import (
    END,
    START,
    Floats,
    Ids,
    is_predicted,
    select_model_words,
)
from w2v.lm.ngram._trie import NgramCounter, bincount, interpolate
from w2v.lm.ngram.model import NgramModel
from w2v.lm.ngram.trie import LOG_ZERO, MAX_NODES, Level, compute_child_offsets
from w2v.runtime.log import get_logger
from w2v.runtime.resources import apply_limits, require_memory
from w2v.settings import Range, Settings, declare_field
lazy from w2v.keywords import NgramKeywords

Counts = NDArray[np.uint32]

# Words and line ends. Each sentence gains a START, and positions have 32 bits.
MAX_TOKENS = MAX_NODES * 2 // 3
BYTES_PER_TOKEN = 20  # the text, and two lists of occurrences
BYTES_PER_NGRAM = 16
# For n-grams seen 0, 1, 2 and more times, where the text gives no usable estimate.
FIXED_DISCOUNTS = np.array([0, 0.5, 1, 1.5])

log = get_logger(__name__)


@dataclass(frozen=True)
class NgramSettings(Settings):
    order: int = declare_field(
        5, "ngram and nnlm: predict each word from the N - 1 before it.", Range(1)
    )
    min_count: int = declare_field(1, "Words seen fewer times than this become <unk>.", Range(0))
    max_vocab: int | None = declare_field(
        None, "Words past the N most frequent become <unk>.", Range(1)
    )


@apply_limits
def train_ngram(
    source: Source,
    settings: NgramSettings | None = None,
    *,
    corpus_settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    before_training: Callable[[Vocabulary], None] | None = None,
    **changes: Unpack[NgramKeywords],
) -> NgramModel:
    """Train on text with one sentence a line. The model does not depend on `threads`."""
    settings = replace(settings or NgramSettings(), **changes)
    with encode_corpus(source, corpus_settings, threads) as corpus:
        if corpus.length > MAX_TOKENS:
            raise W2VError(
                f"the corpus has {corpus.length:,} tokens, and an n-gram model takes up to"
                f" {MAX_TOKENS:,}; train on parts and give `perplexity` all their models"
            )
        require_memory(corpus.length * BYTES_PER_TOKEN, "counting n-grams", "give less text")
        vocabulary = corpus.build_vocabulary(settings.min_count, settings.max_vocab)
        if before_training:
            before_training(vocabulary)
        words, word_ids = select_model_words(corpus, vocabulary)
        text = _add_sentence_marks(
            np.concatenate([word_ids.take(block) for block in corpus.read_blocks()])
        )
    log.info("Vocab size: %d", len(words) - 1)
    levels = _estimate(text, len(words), settings.order)
    return NgramModel(words, levels, corpus_settings.normalize)


def _add_sentence_marks(ids: Ids) -> Ids:
    """An END, and then each sentence from its START to its END."""
    ids = ids[is_predicted(ids)]
    if not len(ids):
        raise W2VError("the corpus holds no words but <s> and </s>")
    ids = np.insert(ids, 0, END)
    return np.insert(ids, np.flatnonzero(ids[:-1] == END) + 1, START)


def _estimate(text: Ids, word_count: int, order: int) -> list[Level]:
    """Each round smooths the n-grams of one length, for which it first counts the next length."""
    counter = NgramCounter(text, word_count)
    levels: list[Level] = []
    last_words = np.arange(word_count, dtype=np.int32)
    # The unigrams continue the empty context, which backs off uniformly to all words but START.
    children = np.array([0, word_count], np.uint32)
    probabilities = np.full(word_count, 1 / (word_count - 1), np.float32)
    counter.counts[START] = 0
    for length in range(1, order + 1):
        counts = counter.counts
        if length < order:
            _check_memory(len(text), len(counts) + sum(len(level[0]) for level in levels), length)
            counter.advance()
            _count_continuations(counts, counter.suffixes)
        backoffs = interpolate(children, counts, _estimate_discounts(counts, length), probabilities)
        if levels:
            levels[-1] = levels[-1]._replace(log_backoffs=_to_log(backoffs), children=children)
        levels.append(Level(last_words, probabilities))
        if length == order or not len(counter.counts):
            break
        children = compute_child_offsets(counter.parents, len(counts))
        last_words, probabilities = last_words[counter.suffixes], probabilities[counter.suffixes]
    if len(levels) < order:
        log.warning("The order is %d, since no sentence holds a longer n-gram", len(levels))
    for level in levels:
        _to_log(level.log_probabilities)
    levels[0].log_probabilities[START] = LOG_ZERO
    return levels


def _check_memory(token_count: int, ngram_count: int, length: int) -> None:
    byte_count = token_count * BYTES_PER_TOKEN + ngram_count * BYTES_PER_NGRAM
    require_memory(byte_count, f"counting {length + 1}-grams", t"lower `order` or give less text")


def _count_continuations(counts: Counts, longer_suffixes: Counts) -> None:
    """Below the top order, an n-gram counts once for each different word that precedes it.

    One that starts a sentence follows no word, and keeps its plain count.
    """
    continuations = bincount(longer_suffixes, len(counts))
    np.copyto(counts, continuations, where=continuations > 0)


def _estimate_discounts(counts: Counts, length: int) -> NDArray[np.float64]:
    """The discounts of counts 0, 1, 2 and 3+, from the numbers of n-grams with counts 1 to 4."""
    seen = np.array([np.count_nonzero(counts == count) for count in (1, 2, 3, 4)])
    discounts, origin = FIXED_DISCOUNTS, " (fixed: the counts give no estimate)"
    if seen[:3].all():
        ratio = seen[0] / (seen[0] + 2 * seen[1])
        estimates = np.arange(1, 4) - np.arange(2, 5) * ratio * seen[1:] / seen[:-1]
        if (estimates > 0).all():
            discounts, origin = np.append(0, estimates), ""
    log.info(
        "%d-grams: %d, discounts %.3f %.3f %.3f%s", length, len(counts), *discounts[1:], origin
    )
    return discounts


def _to_log(values: Floats) -> Floats:
    """In place. Rounding can leave a value just above 1, which other tools would refuse."""
    np.log10(values.clip(np.finfo(np.float32).tiny, 1, out=values), out=values)
    return values
