"""Turns sentences and pairs into blocks of lines, and those into rows of the word vectors."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import NEWLINE, UNKNOWN, Block, WordIndex
from w2v.corpus.normalize import PunctuatedWords, separate_words
from w2v.corpus.phrases.kept import KeptPhrases
from w2v.corpus.tokens import (
    EMOJI_SELECTOR,
    SEPARATORS,
    Tokens,
    batch_lines,
    build_alias_map,
    encode_text,
    escape_token,
    lower_case,
    to_bytes,
    to_text,
    unescape_token,
)
from w2v.errors import W2VError
from w2v.settings import Normalization, NormalizeOption
from w2v.storage.migrations import migrate_normalization, migrate_tokenizer_state

SENTENCES_PER_BLOCK = 2048


class TokenBatch(NamedTuple):
    tokens: Tokens
    unknown: list[str]  # the spelling of each UNKNOWN token, with `spell_unknown`

    def index_unknown(self, words: Iterable[str], start: int) -> Tokens:
        """The tokens, in which the unknown `words` have the indices from `start` on."""
        if not (indices := {word: index for index, word in enumerate(words, start)}):
            return self.tokens
        tokens = self.tokens.copy()
        tokens[tokens == UNKNOWN] = [indices.get(word, UNKNOWN) for word in self.unknown]
        return tokens


class Tokenizer:
    """Finds a word by its exact spelling, else by its lower case. Threads may share it.

    `normalize` applies to all but the words themselves, and keeps case. `phrases` are joined as
    in training, within a block.
    """

    def __init__(
        self,
        words: Sequence[str],
        normalize: NormalizeOption,
        spell_unknown: bool,
        phrases: KeptPhrases | None = None,
    ) -> None:
        # Callers pass a name or False. Only an old pickle passes True.
        self.normalize: Normalization = migrate_normalization(normalize)
        self._spell_unknown, self._is_full = spell_unknown, self.normalize == "full"
        self._joiner = phrases.joiner if phrases else None
        parts = self._joiner.words if self._joiner else []
        spellings = " ".join(chain(words, parts))
        aliases = {}
        if self._is_full and EMOJI_SELECTOR in spellings:  # the vectors come from other rules
            matches = ((word, row) for row, word in enumerate(words) if EMOJI_SELECTOR in word)
            aliases = {word.replace(EMOJI_SELECTOR, ""): row for word, row in matches}
        self._index = WordIndex(words, aliases=aliases)
        self._is_lower_case = lower_case(spellings) == spellings  # then one look-up is enough
        self._punctuated = PunctuatedWords(
            chain(words, build_alias_map(words), parts), self._is_full
        )
        if parts:
            # A word that occurs only inside phrases has no row.
            self._parts = WordIndex(parts)
            self._phrase_rows, _ = self._find(" ".join(map(escape_token, parts)))

    def __setstate__(self, state: dict[str, Any]) -> None:
        Tokenizer.__init__(self, *migrate_tokenizer_state(state))

    def __call__(self, block: Block) -> TokenBatch:
        text = to_text(block.text)
        if self.normalize and not block.verbatim:
            text = separate_words(text, self._is_full, self._punctuated)
        tokens, parts = self._find(text)
        is_line_end = tokens == NEWLINE
        if self._joiner:
            parts, starts = self._joiner.join(parts)
            phrases = np.where(np.diff(starts, append=len(tokens)) > 1, parts, -1)
            tokens = tokens[starts]
            tokens[phrases >= 0] = self._phrase_rows[phrases[phrases >= 0]]
        if not (self._spell_unknown and (is_unknown := tokens == UNKNOWN).any()):
            return TokenBatch(tokens, [])
        positions = starts[is_unknown] if self._joiner else np.flatnonzero(is_unknown)
        line_end_counts = np.searchsorted(np.flatnonzero(is_line_end), positions)
        unknown = _select_words(text, positions - line_end_counts)
        if self._joiner:
            pairs = zip(unknown, phrases[is_unknown].tolist(), strict=True)
            unknown = [word if index < 0 else self._joiner.words[index] for word, index in pairs]
        return TokenBatch(tokens, list(map(unescape_token, unknown)) if block.verbatim else unknown)

    def _find(self, text: str) -> tuple[Tokens, Tokens]:
        """Each token's row, and with phrases its index in the joiner's words."""
        if self._is_lower_case:
            return self._find_exactly(lower_case(text))
        tokens, parts = self._find_exactly(text)
        if (lowered := lower_case(text)) != text:
            lower_tokens, lower_parts = self._find_exactly(lowered)
            np.copyto(parts, lower_parts, where=(tokens == UNKNOWN) & (parts == UNKNOWN))
            np.copyto(tokens, lower_tokens, where=tokens == UNKNOWN)
        return tokens, parts

    def _find_exactly(self, text: str) -> tuple[Tokens, Tokens]:
        tokens = self._index.encode(encoded := to_bytes(text))
        return tokens, self._parts.encode(encoded) if self._joiner else tokens


def _select_words(text: str, indices: NDArray[np.intp]) -> list[str]:
    """The entries of `split_words(text)` at `indices`, without a string for each other word."""
    encoded = to_bytes(f" {text} ")
    codes = np.frombuffer(encoded, np.uint8)
    is_separator = reduce(np.logical_or, (codes == code for code in SEPARATORS.encode()))
    spans = np.flatnonzero(is_separator[1:] != is_separator[:-1]).reshape(-1, 2)[indices] + 1
    return [to_text(encoded[start:stop]) for start, stop in spans.tolist()]


def align_to_lines(blocks: Iterable[Block]) -> Iterator[Block]:
    """Regroup the text into blocks that end at a line break, so that none ends inside a phrase."""
    pending: list[bytes] = []
    for block in blocks:
        if end := 1 + max(block.text.rfind(b"\n"), block.text.rfind(b"\r")):
            yield block._replace(text=b"".join([*pending, block.text[:end]]))
            pending = []
        pending.append(block.text[end:])


def group_lines(parts: Iterable[TokenBatch], max_line_count: int) -> Iterator[TokenBatch]:
    """`batch_lines`, with each unknown spelling in the batch of its token."""
    spellings: deque[str] = deque()

    def iter_tokens() -> Iterator[Tokens]:
        for part in parts:
            spellings.extend(part.unknown)
            yield part.tokens

    for batch in batch_lines(iter_tokens(), max_line_count):
        count = np.count_nonzero(batch == UNKNOWN) if spellings else 0
        yield TokenBatch(batch, [spellings.popleft() for _ in range(count)])


def join_sentences(sentences: Iterable[str]) -> Iterator[Block]:
    """Blocks with one line for each sentence, even if it contains line breaks."""
    if isinstance(sentences, str):
        raise W2VError("give a list of sentences, not one string")
    remaining = iter(sentences)
    while batch := list(islice(remaining, SENTENCES_PER_BLOCK)):
        try:
            text = "\n".join([*batch, ""])
        except TypeError:
            invalid = next(sentence for sentence in batch if not isinstance(sentence, str))
            raise W2VError(f"a sentence must be one string, not {invalid!r:.60}") from None
        if text.count("\n") > len(batch):
            text = "\n".join([*(sentence.replace("\n", " ") for sentence in batch), ""])
        yield Block(encode_text(text).replace(b"\r", b" "), ends_file=False)


def split_pairs(blocks: Iterable[Block], name: str, unit: str = "line") -> Iterator[Block]:
    """Split each line at its tab into two lines, one for each sentence."""
    pending, line_number = b"", 0
    for block in blocks:
        lines = (pending + block.text).splitlines()
        pending = b"" if block.text.endswith((b"\n", b"\r")) else lines.pop()
        sentences = []
        for line in lines:
            line_number += 1
            cells = line.split(b"\t") if line.strip() else [b"", b""]
            if len(cells) < 2 or any(cell.strip() for cell in cells[2:]):
                raise W2VError(
                    f"{name}: {unit} {line_number}: expected two sentences with a tab between them,"
                    f" found {len(cells) - 1} tabs"
                )
            sentences += cells[:2]
        yield block._replace(text=b"\n".join([*sentences, b""]))
