"""Maps tokens to the tagger's input features: pretrained vector, learned word row and spelling."""

import re
import unicodedata
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, compress, count, groupby
from typing import NamedTuple, Self

import numpy as np

from w2v.corpus.tokens import lower_case, normalize_text, strip_dot_above
from w2v.nn import Floats, Ids, Indices
from w2v.vectors import WordVectors
from w2v.vectors.geometry import normalize_rows

# The first RESERVED rows of a learned table are for unseen words and affixes.
UNSEEN, UNSEEN_WITH_VECTOR = 0, 1
RESERVED = 2
NO_VECTOR = -1
CACHED_TOKENS = 1 << 17
MIN_COUNT = 2  # rarer words and orthographic features train the UNSEEN rows
VECTOR_SCALE = 0.5  # every pretrained vector is scaled to this root mean square

DIGIT = re.compile(r"\d")
ALPHANUMERIC = re.compile(r"[^\W_]+")
# Punctuation that can precede and follow a word.
OPENING, CLOSING = """"'([{«“‘¿¡""", """"')]}»”’,.:;?!…"""
MAX_SHAPE_LENGTH = 6
# The character for each Unicode category in a word shape.
SHAPE_CODES = frozendict(Lu="X", Lt="X", Ll="x", Lm="x", Lo="o", Nd="0", Pi="'", Pf="'")
ORTHOGRAPHIC_FEATURE_COUNT = 4

Lower = Callable[[str], str]


class Features(NamedTuple):
    """The network's input, with one row per token."""

    vectors: Floats  # the scaled pretrained vector, or zeros
    words: Ids  # the row of the learned offset, which is added to that vector
    unseen: Ids  # the row that word dropout substitutes for `words`
    orthography: Ids  # the row of each orthographic feature

    def take(self, rows: Ids) -> Self:
        vectors, words, unseen, orthography = self
        return type(self)(vectors[rows], words[rows], unseen[rows], orthography[rows])

    def apply_word_dropout(self, rate: float, rng: np.random.Generator) -> Self:
        """Replace a fraction `rate` of `words` with `unseen`, to train the UNSEEN rows."""
        is_dropped = rng.random(len(self.words)) < rate
        return self._replace(words=np.where(is_dropped, self.unseen, self.words))


class EncodedSentences(NamedTuple):
    distinct: Features
    tokens: Ids  # the concatenated sentences, as rows of `distinct`
    lengths: Indices


class Lexicon:
    """The pretrained vectors, and the words and orthographic features of the training set.

    The vectors are constant and training learns an offset to them, so a word that occurs only in
    `vectors` stays in the same space as the trained words.
    """

    def __init__(
        self, size: int, vectors: WordVectors | None, words: list[str], orthography: list[str]
    ) -> None:
        self.size, self.vectors, self.words, self.orthography = size, vectors, words, orthography
        self._word_rows = dict(zip(words, count(RESERVED)))
        self._orthography_rows = dict(zip(orthography, count(RESERVED)))
        # Lowercase as the learned keys were. `str.lower` gives İ a combining dot.
        learned = " ".join([*words, *orthography])
        self._lower: Lower = lower_case if strip_dot_above(learned) == learned else str.lower
        # A strong reference would form a cycle, and keep a deleted tagger's file open.
        self._get_rows = lru_cache(CACHED_TOKENS)(partial(Lexicon._find_rows, weakref.proxy(self)))

    @classmethod
    def from_tokens(
        cls, tokens: Iterable[str], size: int, vectors: WordVectors | None, freeze: bool
    ) -> Self:
        word_counts, feature_counts, frozen = Counter[str](), Counter[str](), set()
        for token, frequency in Counter(tokens).items():
            form = _normalize_token(token)
            word_counts[form] += frequency
            feature_counts.update(dict.fromkeys(_extract_orthography(token, form), frequency))
            if freeze and vectors and (token in vectors or lower_case(token) in vectors):
                frozen.add(form)
        words = [word for word in _select_frequent(word_counts) if word not in frozen]
        return cls(size, vectors, words, _select_frequent(feature_counts))

    def encode(self, sentences: Sequence[Sequence[str]]) -> EncodedSentences:
        tokens = list(chain.from_iterable(sentences))
        distinct = dict(zip(dict.fromkeys(tokens), count()))
        ids = np.fromiter(map(distinct.__getitem__, tokens), np.int32, len(tokens))
        lengths = np.fromiter(map(len, sentences), np.int64, len(sentences))
        table = np.array(list(map(self._get_rows, distinct)), np.int32)
        table = table.reshape(-1, 2 + ORTHOGRAPHIC_FEATURE_COUNT)
        vectors, words = self._load_vectors(distinct, table[:, 0]), table[:, 1]
        unseen = np.where(vectors.any(axis=1), UNSEEN_WITH_VECTOR, UNSEEN).astype(np.int32)
        words = np.where(words == UNSEEN, unseen, words)
        return EncodedSentences(Features(vectors, words, unseen, table[:, 2:].copy()), ids, lengths)

    def _find_rows(self, token: str) -> tuple[int, ...]:
        """A token's row in `vectors`, its row in `words`, and its rows in `orthography`."""
        form = _normalize_token(token, self._lower)
        rows = map(self.vectors.row, generate_spellings(token, self._lower)) if self.vectors else ()
        return (
            next((row for row in rows if row is not None), NO_VECTOR),
            self._word_rows.get(form, UNSEEN),
            *[self._orthography_rows.get(key, UNSEEN) for key in _extract_orthography(token, form)],
        )

    def _load_vectors(self, tokens: Iterable[str], rows: Ids) -> Floats:
        vectors, is_known = np.zeros((len(rows), self.size), np.float32), rows != NO_VECTOR
        if not self.vectors:
            return vectors
        vectors[is_known] = self.vectors.take(rows[is_known])
        if self.vectors.subwords:
            unknown = [_lower_token(token, self._lower) for token in compress(tokens, ~is_known)]
            vectors[~is_known], _ = self.vectors.subwords.sum_ngram_rows(unknown)
        scaled: Floats = np.float32(VECTOR_SCALE * self.size**0.5) * normalize_rows(vectors)
        return scaled


def _select_frequent(counts: Counter[str]) -> list[str]:
    return [key for key, frequency in counts.most_common() if frequency >= MIN_COUNT]


def _normalize_token(token: str, lower: Lower = lower_case) -> str:
    """A token's key in the learned words. It ignores case and the values of digits."""
    return DIGIT.sub("0", _lower_token(token, lower))


def generate_spellings(token: str, lower: Lower = lower_case) -> Iterator[str]:
    """Lookup keys for a token, from the exact to the loosest, such as `end` for `High-end,`."""
    yield token
    yield (lowercase := _lower_token(token, lower))
    yield _normalize_token(token, lower)
    left_stripped = lowercase.lstrip(OPENING)
    if stripped := left_stripped.rstrip(CLOSING):
        # Only a word with punctuation of its own, as in `(U.S.),` and `c++,`.
        if "." in stripped and left_stripped.startswith(stripped + "."):
            yield stripped + "."
        if normalize_text(stripped, "basic") != stripped:
            yield from (token.lstrip(OPENING).rstrip(CLOSING), stripped)
    if parts := ALPHANUMERIC.findall(lowercase):
        yield "".join(parts)
        yield max(reversed(parts), key=lambda part: min(len(part), 3))


def _lower_token(token: str, lower: Lower = lower_case) -> str:
    return lower(unicodedata.normalize("NFC", token)).replace("’", "'")


def _extract_orthography(token: str, form: str) -> tuple[str, ...]:
    """The shape, two suffixes and a prefix, each after a character that identifies its type."""
    return f"={compute_shape(token)}", f"2{form[-2:]}", f"3{form[-3:]}", f"^{form[:3]}"


def compute_shape(token: str) -> str:
    """Xx for Paris, X for NATO, 0.0 for 3.14 and x-x for high-end."""
    return "".join(code for code, _ in groupby(token.translate(_shape_table)))[:MAX_SHAPE_LENGTH]


class _ShapeTable(dict[int, str]):
    """A lazily filled table for `str.translate`."""

    def __missing__(self, code: int) -> str:
        category = unicodedata.category(chr(code))
        self[code] = "" if category.startswith("M") else SHAPE_CODES.get(category, chr(code))
        return self[code]


_shape_table = _ShapeTable()
