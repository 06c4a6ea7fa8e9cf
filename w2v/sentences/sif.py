"""Smooth inverse frequency (Arora, Liang and Ma 2017): word weights, and a direction to remove."""

import re
import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress
from statistics import fmean, median
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import SENTENCE_END, Vocabulary
from w2v.corpus.tokens import lower_case
from w2v.errors import W2VError, require
from w2v.io import Location
from w2v.runtime.threads import limit_blas_threads
from w2v.settings import Normalization
from w2v.storage.container import ModelFile, open_model, save_model
from w2v.vectors import WordVectors
from w2v.vectors.geometry import Matrix, normalize_rows

DEFAULT_SMOOTHING = 1e-3
FINGERPRINT_ROWS = 1000

MIN_WORD_COUNT = 12  # fewer words may be in any order by chance
SAMPLE_WORD_COUNT, END_WORD_COUNT = 2000, 100
# Below 1, since a few words of a sorted file may be markers or follow another collation.
SORTED_TREND = 0.75
MIN_ID_FRACTION = 0.9  # of the tokens that have one length, or the form ID_PATTERN
ID_PATTERN = re.compile(r"[A-Z\W]+|[A-Za-z]*[_:/#-].+")  # a code, or a name with a prefix
NUMBER = re.compile(r"[0-9]+")
# Any large text in a language has these among its most frequent words.
FUNCTION_WORDS = [
    "the of and to in is that for it with",
    "der die und den von zu das mit ist nicht",
    "le les des et du une est pour dans qui",
    "el los las del que por con una para como",
    "il di che per della non sono gli nel anche",
    "os da em um para com uma não dos mais",
    "het van een op dat te zijn voor met niet",
    "и в не на что с по как из это",
    "ve bir bu için ile olarak daha çok gibi olan",
    "的 了 在 是 和 也 有 不 就 都",
    "の に は を た が で て と も",
]


class Fit(ABC):
    """Pooling weights, whose file opens only with the word vectors that they were fitted to."""

    KIND: ClassVar[str]

    @abstractmethod
    def serialize(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """The details and tensors of a container."""

    @classmethod
    @abstractmethod
    def from_model(cls, model: ModelFile) -> Self: ...

    def save(self, location: Location, vectors: WordVectors) -> None:
        details, tensors = self.serialize()
        details["fingerprint"] = _compute_fingerprint(vectors)
        save_model(location, self.KIND, details, tensors)

    @classmethod
    def load(cls, location: Location, vectors: WordVectors) -> Self:
        with open_model(location, cls.KIND) as model:
            if model.details.get("fingerprint") != _compute_fingerprint(vectors):
                raise W2VError(
                    t"{model.name}: was fitted to other vectors, or with another `limit`"
                )
            return cls.from_model(model)


@dataclass(frozen=True, eq=False)
class Sif(Fit):
    KIND = "SIF fit"

    weights: NDArray[np.float32]  # one for each row of the word vectors
    direction: NDArray[np.float32]  # a unit vector
    normalize: Normalization = False  # that of the text which it was fitted to

    @classmethod
    @limit_blas_threads()
    def from_counts(
        cls,
        vectors: WordVectors,
        vocabulary: Vocabulary | None = None,
        smoothing: float = DEFAULT_SMOOTHING,
    ) -> Self:
        """Weigh by the counts of `vocabulary`, else of `vectors`, else by Zipf's law on the rank.

        Without counts, ids and words that are not in order of frequency are refused.
        The direction is that of the mean sentence which the counts imply, so it needs no text.
        """
        require(0 < smoothing < np.inf, t"`smoothing` must be a number above 0")
        frequencies = _estimate_frequencies(vectors, vocabulary)
        weights = smoothing / (smoothing + frequencies)
        mean = (frequencies * weights).astype(np.float32) @ get_matrix(vectors)
        return cls(weights.astype(np.float32), normalize_rows(mean[None])[0])

    def serialize(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        return {"normalize": self.normalize}, {"weights": self.weights, "direction": self.direction}

    @classmethod
    def from_model(cls, model: ModelFile) -> Self:
        return cls(
            model.read_tensor("weights"), model.read_tensor("direction"), model.normalization
        )


def get_matrix(vectors: WordVectors) -> Matrix:
    """The rows in memory, for reading. Unlike `vectors.vectors`, it keeps the search's caches."""
    rows = vectors.index.rows
    return rows if isinstance(rows, np.ndarray) else vectors.vectors


def _compute_fingerprint(vectors: WordVectors) -> list[int]:
    sample = get_matrix(vectors)[:: max(1, len(vectors) // FINGERPRINT_ROWS)]
    return [len(vectors), vectors.size, zlib.crc32(sample.tobytes())]


def _estimate_frequencies(
    vectors: WordVectors, vocabulary: Vocabulary | None
) -> NDArray[np.float64]:
    words = vectors.spellings
    is_word = np.array([word != SENTENCE_END for word in words])
    if vocabulary is not None:
        counts = np.zeros(len(vectors))
        for word, count in zip(vocabulary.words[1:], vocabulary.counts[1:].tolist(), strict=True):
            if (row := vectors.row(word)) is not None:
                counts[row] += count
    elif vectors.counts is not None:
        counts = vectors.counts.astype(np.float64) * is_word
    elif reason := describe_non_zipf_order(list(compress(words, is_word.tolist()))):
        raise W2VError(
            t"SIF needs word frequencies, but these vectors have no counts and their words are"
            t" {reason}; give `vocabulary` with the counts, as build-vocab writes them"
        )
    else:
        counts = is_word / np.maximum(np.cumsum(is_word), 1)
    if not counts.any():
        raise W2VError("the vocabulary counts none of the words that have a vector")
    frequencies: NDArray[np.float64] = counts / counts.sum()
    return frequencies


def describe_non_zipf_order(words: Sequence[str]) -> str | None:
    """Why the rank of `words` gives no frequency, or None if they may be in that order."""
    if not words:
        return None
    ids = "ids, whose order says nothing about their frequency"
    sample = words[:: max(1, len(words) // SAMPLE_WORD_COUNT)]
    if fmean(any(map(str.isdigit, word)) for word in sample) > 0.5:
        return ids
    if len(words) < MIN_WORD_COUNT:
        return None
    if any(_is_sorted(words, key) for key in (str, lower_case, _to_dictionary_key, _pad_numbers)):
        return "in alphabetical or numerical order"
    # Frequent words are short in every language.
    lengths = np.fromiter(map(len, words), float, len(words)).clip(max=30)
    end = min(END_WORD_COUNT, len(words) // 4)
    mean, error = lengths.mean(), lengths.std() / end**0.5
    if lengths[:end].mean() < mean - 3 * error:
        return None
    if lengths[-end:].mean() < mean - 5 * error and sum(map(str.isalpha, words[-end:])) > end / 2:
        return "in rising order of frequency"
    if ranks := _find_function_word_ranks(words):
        return "not in order of frequency" if min(ranks) > max(len(words) / 20, 50) else None
    return ids if _are_letter_ids(sample) else None


def _are_letter_ids(words: Sequence[str]) -> bool:
    length, count = Counter(map(len, words)).most_common(1)[0]
    # A vocabulary of characters or of Chinese words has one length too, which is 1 or 2.
    has_fixed_length = length > 2 and count >= MIN_ID_FRACTION * len(words)
    matches = [bool(ID_PATTERN.fullmatch(word)) for word in words]
    return has_fixed_length or fmean(matches) >= MIN_ID_FRACTION


def _is_sorted(words: Sequence[str], key: Callable[[str], str]) -> bool:
    """Ascending or descending, and not merely within runs of words of equal count."""
    # Where nearly all words occur once, only the first few show the order of frequency.
    parts = words, words[:END_WORD_COUNT]
    trends = [_compute_trend(part, key, gap) for part in parts for gap in (1, len(part) // 2)]
    return min(trends) > SORTED_TREND or max(trends) < -SORTED_TREND


def _compute_trend(words: Sequence[str], key: Callable[[str], str], gap: int) -> float:
    """From -1 if each word sorts after the word `gap` rows later, to 1 if each sorts before it."""
    rows = range(0, len(words) - gap, max(1, len(words) // SAMPLE_WORD_COUNT))
    pairs = [(key(words[row]), key(words[row + gap])) for row in rows]
    return fmean([1 if first < second else -1 for first, second in pairs if first != second] or [0])


def _to_dictionary_key(word: str) -> str:
    """`word` without case, accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFD", lower_case(word))))


def _pad_numbers(word: str) -> str:
    return NUMBER.sub(lambda digits: digits[0].zfill(30), word)


def _find_function_word_ranks(words: Sequence[str]) -> list[float]:
    """The median row of the function words, for each language that has at least 6 in `words`."""
    function_words = set(" ".join(FUNCTION_WORDS).split())
    rows = {word: row for row, word in enumerate(words) if word in function_words}
    languages = ([rows[word] for word in line.split() if word in rows] for line in FUNCTION_WORDS)
    return [median(language) for language in languages if len(language) >= 6]
