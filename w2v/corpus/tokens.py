"""What a word is, and the ids of words in a fixed list."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from w2v.corpus._words import WordTable
from w2v.corpus.normalize import separate_words
from w2v.settings import NormalizeOption, resolve_normalization

SENTENCE_END = "</s>"
# The two end-of-line marks of an encoded corpus, which are the first ids of every WordTable.
LINE_END, DOCUMENT_END = 0, 1
MARK_COUNT = 2
# What a WordIndex returns for tokens that are not in its list.
UNKNOWN, NEWLINE = -1, -2
Tokens = NDArray[np.int32]

SEPARATORS = " \t\r\n"
MAX_WORD_BYTES = 1 << 20
WORD = re.compile(f"[^{SEPARATORS}]+")
# `str.lower` turns the Turkish İ into i and this mark.
DOT_ABOVE = "\N{COMBINING DOT ABOVE}"
EMOJI_SELECTOR = "\N{VARIATION SELECTOR-16}"  # `normalize=True` deletes it

# A token of a list may hold separators. In a block of text, each is written as four control
# characters that no text has in this order, and that `normalize=True` replaces by spaces.
ESCAPE = "\x10\x1f\x1e"
ESCAPES = frozendict({char: ESCAPE + chr(0x11 + i) for i, char in enumerate(SEPARATORS)})
# Half of a pair, as in a truncated tweet. The other surrogates stand for bytes that are not UTF-8.
LONE_SURROGATE = re.compile("[\ud800-\udc7f\udd00-\udfff]")
INTEGER = re.compile(r"0|-?[1-9][0-9]{0,999}")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def encode_text(text: str) -> bytes:
    """`to_bytes` for a caller's strings, with U+FFFD for each lone surrogate."""
    try:
        return to_bytes(text)
    except UnicodeEncodeError:
        return to_bytes(LONE_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", text))


def to_text(raw: bytes) -> str:
    return raw.decode("utf-8", "surrogateescape")


def escape_token(token: str) -> str:
    """The token as one word of a text."""
    if " " in token or not token.isprintable():
        for separator, escape in ESCAPES.items():
            token = token.replace(separator, escape)
    return token


def unescape_token(word: str) -> str:
    if ESCAPE in word:
        for separator, escape in ESCAPES.items():
            word = word.replace(escape, separator)
    return word


def parse_token(word: str) -> str | int:
    """The integer that `word` spells, as `str` would spell it, or else the word."""
    return int(word) if INTEGER.fullmatch(word) else word


def split_words(text: str) -> list[str]:
    """Split as a corpus is split. Unlike `str.split`, this keeps a no-break space in its word."""
    return WORD.findall(text)


def lower_case(text: str) -> str:
    """`str.lower`, but İ becomes a plain i."""
    return strip_dot_above(text.lower())


def strip_dot_above(text: str) -> str:
    """Remove the combining dot that `str.lower` adds when it lowers İ."""
    return text.replace("i" + DOT_ABOVE, "i") if DOT_ABOVE in text else text


def build_alias_map(words: Iterable[str]) -> dict[str, int]:
    """Map our spelling of each word that was lowered by `str.lower` to its first index."""
    aliases = [(strip_dot_above(word), i) for i, word in enumerate(words) if DOT_ABOVE in word]
    return dict(reversed(aliases))


def normalize_text(text: str, normalize: NormalizeOption = True) -> str:
    """The words of `text` under `normalize`, with one space between them."""
    if normalize is not True:
        normalize = resolve_normalization(normalize)
    return " ".join(split_words(_apply_normalization(text, normalize) if normalize else text))


def normalize_block(
    block: bytes, normalize: NormalizeOption = True, keep_dotted_i: bool = False
) -> bytes:
    return to_bytes(_apply_normalization(to_text(block), normalize, keep_dotted_i))


def _apply_normalization(text: str, normalize: NormalizeOption, keep_dotted_i: bool = False) -> str:
    if normalize == "basic":
        return separate_words(text.lower() if keep_dotted_i else lower_case(text), False)
    text = separate_words(text, True, lower=True)
    return text.lower() if "Σ" in text else text


class WordIndex:
    """Converts text to indices into a list of words. Threads may share it.

    Unless it is `exact`, a token that the list lacks is looked up in `aliases` and in
    `build_alias_map(words)`.
    """

    def __init__(
        self,
        words: Sequence[str],
        normalize: NormalizeOption = False,
        aliases: Mapping[str, int] | None = None,
        exact: bool = False,
    ) -> None:
        self._arguments, self._normalize = (words, normalize, aliases, exact), normalize
        self.words, self._table = words, WordTable()
        aliases = {} if exact else build_alias_map(words) | dict(aliases or {})
        ids = self._table.add(list(map(escape_token, chain(words, aliases))))
        indices = np.concatenate([np.arange(len(words)), np.fromiter(aliases.values(), int)])
        distinct, first = np.unique(ids, return_index=True)
        self._indices = np.full(self._table.size + 1, UNKNOWN, np.int32)
        self._indices[distinct] = indices[first]
        self._indices[DOCUMENT_END] = NEWLINE

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self._arguments

    def encode(self, block: bytes) -> Tokens:
        """An index, UNKNOWN or NEWLINE for each token of UTF-8 text. `</s>` is a plain word."""
        if self._normalize:
            block = normalize_block(block, self._normalize)
        return self._indices.take(self._table.look_up(block, self._table.size))


def batch_lines(parts: Iterable[Tokens], max_lines: int) -> Iterator[Tokens]:
    """The same tokens in batches of up to `max_lines` lines. Each batch ends with a NEWLINE."""
    pending: list[Tokens] = []
    for tokens in parts:
        newlines, start = (tokens == NEWLINE).nonzero()[0], 0
        for last in newlines[max_lines - 1 : -1 : max_lines].tolist() + newlines[-1:].tolist():
            batch, start = tokens[start : last + 1], last + 1
            yield np.concatenate([*pending, batch]) if pending else batch
            pending = []
        if start < len(tokens):
            pending.append(tokens[start:])
