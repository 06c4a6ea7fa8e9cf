"""Encodes sentences of any hashable tokens, and keeps each distinct token as it was given."""

import os
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from w2v.corpus.encoded import BLOCK_IDS, EncodedCorpus, WordCounts, encode_corpus
from w2v.corpus.sources import Sources
from w2v.corpus.string_pool import get_words
from w2v.corpus.tokens import LINE_END, MARK_COUNT, parse_token
from w2v.errors import W2VError
from w2v.io import Location, get_table_format
from w2v.io.random_access import ScratchFile
from w2v.runtime.resources import get_temp_directory

# For fewer tokens, a dict is faster than starting the threads of `encode_corpus`.
MIN_PARALLEL_TOKENS = 1 << 18


@dataclass(frozen=True)
class TokenCorpus:
    """Each sentence ends with one mark."""

    encoded: EncodedCorpus
    tokens: list[Any]  # the distinct ones, by provisional id less MARK_COUNT
    sentence_count: int

    @property
    def total_words(self) -> int:
        return int(self.encoded.counts[MARK_COUNT:].sum())

    def get_frequencies(self) -> dict[Any, int]:
        return dict(zip(self.tokens, self.encoded.counts[MARK_COUNT:].tolist(), strict=True))

    def close(self) -> None:
        self.encoded.close()


def encode_sentences(sentences: Iterable[Iterable[Hashable]], is_repeatable: bool) -> TokenCorpus:
    """Only if `is_repeatable` may `sentences` be read more than once, which is faster."""
    return (is_repeatable and _encode_strings(sentences)) or _encode_hashables(sentences)


def encode_lines(files: Sequence[Location], max_length: int) -> TokenCorpus | None:
    """The sentences that `str.split` finds in the lines, or None if that needs Python's reader.

    For `sentence_count`, a line is cut after each `max_length` tokens.
    """
    if not files or not all(os.path.isfile(file) and not get_table_format(file) for file in files):
        return None
    try:
        encoded = encode_corpus(files)
    except W2VError:
        return None
    tokens = _get_spellings(encoded)
    if " ".join(tokens).split() != tokens:  # `encode_corpus` splits at ASCII white space only
        encoded.close()
        return None
    sentence_count, last_mark, position = 0, -1, 0
    for ids in encoded.read_blocks():
        marks = np.append(last_mark, position + np.flatnonzero(ids < MARK_COUNT))
        sentence_count += int(np.ceil((np.diff(marks) - 1) / max_length).sum())
        last_mark, position = marks[-1], position + len(ids)
    return TokenCorpus(encoded, tokens, sentence_count)


def _encode_strings(sentences: Iterable[Any]) -> TokenCorpus | None:
    """None for a small corpus, or unless the tokens are all plain strings or all integers."""
    try:
        lengths = list(map(len, sentences))
        if sum(lengths) < MIN_PARALLEL_TOKENS:
            return None
        # Unlike a whole corpus, a partition may hold any tokens.
        encoded = encode_corpus(Sources(sentences=iter(sentences), is_partition=True))
    except TypeError, W2VError:
        return None
    words = _get_spellings(encoded)
    tokens: list[Any] = list(map(parse_token, words)) if encoded.word_counts.integers else words
    corpus = TokenCorpus(encoded, tokens, len(lengths))
    if corpus.total_words == sum(lengths):  # or "" or "</s>" was among them
        return corpus
    corpus.close()
    return None


def _encode_hashables(sentences: Iterable[Iterable[Hashable]]) -> TokenCorpus:
    id_of: dict[Hashable, int] = defaultdict(count(MARK_COUNT).__next__)

    def encode_blocks() -> Iterator[list[int]]:
        ids: list[int] = []
        for sentence in sentences:
            ids += map(id_of.__getitem__, sentence)
            ids.append(LINE_END)
            if len(ids) >= BLOCK_IDS:
                yield ids
                ids = []
        yield ids

    counts = np.zeros(0, np.int64)
    with ExitStack() as on_failure:
        file = on_failure.enter_context(ScratchFile(get_temp_directory()))
        for ids in encode_blocks():
            block = np.frombuffer(array("I", ids), np.uint32)
            file.append(block.data)
            earlier, counts = counts, np.bincount(block, minlength=MARK_COUNT + len(id_of))
            counts[: len(earlier)] += earlier
        on_failure.pop_all()
    tokens = list(id_of)
    if any(issubclass(kind, np.generic) for kind in set(map(type, tokens))):
        tokens = [t.item() if isinstance(t, np.integer | np.character) else t for t in tokens]
    return TokenCorpus(
        EncodedCorpus(file, WordCounts(b"", counts, "")), tokens, int(counts[LINE_END])
    )


def _get_spellings(encoded: EncodedCorpus) -> list[str]:
    return get_words(encoded.word_counts.string_pool, np.arange(MARK_COUNT, len(encoded.counts)))
