"""The corpus of one training run, and the vocabulary through which it is read."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import EncodedCorpus, Vocabulary, normalize_text
from w2v.corpus.tokens import split_words, strip_dot_above, to_text
from w2v.errors import W2VError
from w2v.runtime.log import get_logger
from w2v.settings import NormalizeOption
from w2v.training.sampling import compute_keep_probabilities

type WordCountArray = NDArray[np.int64]

# Subsampling is meant for large corpora. Below these figures it is more likely a mistake.
MIN_RETAINED_TOKENS, MIN_RETAINED_FRACTION = 10_000, 0.35

CHECKED_WORD_COUNT = 20_000  # the most frequent words, which `check_normalization` examines
# A mismatch shows in at least this fraction of the vocabulary's words, or of the text.
MIN_MISMATCH_FRACTION = 0.05
# A vocabulary that covers less than this even of the normalised text is small on purpose.
MIN_FULL_COVERAGE = 0.75
MARKER = re.compile(r"<\w+>")  # such as <unk>, which people add to any vocabulary

log = get_logger(__name__)


@dataclass(frozen=True)
class TrainingCorpus:
    encoded: EncodedCorpus
    vocabulary: Vocabulary
    id_map: NDArray[np.int32]  # from the ids of `encoded` to vocabulary indices, or -1
    corpus_counts: WordCountArray  # how often each word occurs
    sampling_counts: WordCountArray  # by which words are subsampled and drawn as negatives


def count_occurrences(
    corpus: EncodedCorpus, id_map: NDArray[np.int32], word_count: int
) -> WordCountArray:
    """How often each word of a vocabulary occurs."""
    return np.bincount(id_map + 1, corpus.counts, word_count + 1)[1:].astype(np.int64)


def compute_frequencies(counts: WordCountArray, sample: float) -> NDArray[np.float64]:
    """How often each word is trained for one token of text, after subsampling."""
    retained: NDArray[np.float64] = np.append(
        0, (counts * compute_keep_probabilities(counts, sample))[1:]
    )
    return retained / counts.sum(dtype=np.float64)


def compute_perplexity(counts: WordCountArray, sample: float) -> float:
    """exp(entropy) of the unigrams after subsampling: V, if V words are equally frequent."""
    retained = (counts * compute_keep_probabilities(counts, sample))[1:]
    probabilities = retained[retained > 0] / retained.sum()
    return math.exp(-(probabilities * np.log(probabilities)).sum())


def warn_about_subsampling(counts: WordCountArray, sample: float) -> None:
    retained, total = compute_frequencies(counts, sample).sum() * counts.sum(), counts[1:].sum()
    if retained < min(MIN_RETAINED_TOKENS, total * MIN_RETAINED_FRACTION):
        log.warning(
            t"`sample={sample:g}` keeps only about {int(retained)} of this small corpus's"
            t" {total} words; try `sample=0`"
        )


def check_normalization(
    vocabulary: Vocabulary,
    corpus_counts: Mapping[str, int],
    head: bytes,
    normalize: NormalizeOption,
) -> None:
    """Refuse a vocabulary that was counted with another `normalize`. `head` starts the text."""
    pairs = zip(
        vocabulary.words[1:CHECKED_WORD_COUNT], vocabulary.counts[1:].tolist(), strict=False
    )
    counts = {strip_dot_above(word): count for word, count in pairs if not MARKER.fullmatch(word)}
    raw_words = [word for word in counts if normalize_text(word, normalize or True) != word]
    raw_token_count = sum(counts[word] for word in raw_words)
    if normalize and (
        _is_mismatch(len(raw_words), len(counts))
        or _is_mismatch(raw_token_count, sum(counts.values()))
    ):
        if all(normalize_text(word, "basic") == word for word in raw_words):
            raise W2VError(
                t"the vocabulary was counted with `normalize=basic`, so words such as"
                t" {raw_words[0][:40]!r} cannot occur; count it again, or train with that value"
            )
        raise W2VError(
            t"the text is normalised and the vocabulary is not, so words such as"
            t" {raw_words[0][:40]!r} cannot occur; count the vocabulary with `normalize=True`,"
            t" or train without it"
        )
    if normalize or raw_words or all(corpus_counts.get(w) == count for w, count in counts.items()):
        return
    absent_words = {word for word in counts if corpus_counts.get(word) == 0}
    if word := _find_missed_word(set(counts), absent_words, to_text(head)):
        raise W2VError(
            t"the vocabulary is normalised and the text is not, so words such as {word[:40]!r}"
            t" are missed; train with `normalize=True`, or count the vocabulary without it"
        )


def _find_missed_word(words: set[str], absent_words: set[str], text: str) -> str | None:
    """The word whose count normalising `text` would raise most, if the total gain is large."""
    raw, normalized = Counter(split_words(text)), Counter(split_words(normalize_text(text)))
    gains = Counter({word: normalized[word] - raw[word] for word in words & normalized.keys()})
    missed_words = [word for word, _ in gains.most_common() if word in absent_words]
    if _is_mismatch(len(missed_words), len(gains)):
        return missed_words[0]
    coverage = sum(normalized[word] for word in gains) / max(normalized.total(), 1)
    if coverage >= MIN_FULL_COVERAGE and _is_mismatch(gains.total(), normalized.total()):
        return gains.most_common(1)[0][0]
    return None


def _is_mismatch(count: int, total: int) -> bool:
    return count / max(total, 1) >= MIN_MISMATCH_FRACTION
