"""Joins listed pairs in a stream of ids, and writes the stream as text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from w2v.corpus._words import WordTable
from w2v.corpus.phrases._pairs import PairTable
from w2v.corpus.phrases.table import Phrase, PhraseTable
from w2v.corpus.string_pool import add_pool, find_word_offsets, write_words
from w2v.corpus.tokens import (
    DOT_ABOVE,
    ESCAPE,
    ESCAPES,
    MARK_COUNT,
    UNKNOWN,
    Tokens,
    escape_token,
    strip_dot_above,
    to_bytes,
)
from w2v.io import Location, open_output
from w2v.runtime.progress import track_progress
lazy from w2v.corpus.encoded import EncodedCorpus

Ids = NDArray[np.uint32]
Indices = NDArray[np.intp]

WRITE_BYTES = 1 << 20
MAX_CHAIN_LENGTH = 1 << 20


class PhrasePass:
    """One pass over a text, which joins each word at most once."""

    def __init__(self, phrases: Sequence[Phrase], ids: Ids, strongest_first: bool) -> None:
        """`ids` are those of `_list_words(phrases)`."""
        ids, self._table = ids.reshape(-1, 3), PairTable()
        for number, (left, right) in enumerate(ids[:, :2].tolist(), 1):
            self._table.set(left, right, number)
        self._joined_ids = np.insert(ids[:, 2], 0, 0)
        self._scores = (
            np.array([0, *(phrase.score for phrase in phrases)]) if strongest_first else None
        )

    def join(self, ids: Ids) -> Indices:
        """Replace the left word of each phrase by the phrase. Returns the right words' indices."""
        return self._join(ids, self._table.look_up_pairs(ids)[:-1])

    def join_blocks(self, blocks: Iterable[Ids]) -> Iterator[Ids]:
        """The joined text, whose phrases may cross from one block to the next."""
        pending = np.empty(0, np.uint32)
        for block in blocks:
            ids = np.concatenate([pending, block])
            numbers = self._table.look_up_pairs(ids)
            end = _find_settled_length(numbers)
            ids, pending = ids[:end], ids[end:]
            yield np.delete(ids, self._join(ids, numbers[: max(end - 1, 0)]))
        yield np.delete(pending, self.join(pending))

    def _join(self, ids: Ids, numbers: Ids) -> Indices:
        """`numbers` has the phrase that starts at each id, or 0."""
        scores = self._scores
        lefts = _select_leftmost(numbers) if scores is None else _select_strongest(scores, numbers)
        ids[lefts] = self._joined_ids[numbers[lefts]]
        return lefts + 1


class PhraseJoiner:
    """All the passes of a table, for whole lines in memory. Threads may share it."""

    def __init__(self, table: PhraseTable) -> None:
        spellings = list(map(_list_words, table.passes))
        self.words = list(dict.fromkeys(chain.from_iterable(spellings)))  # phrases and their parts
        self._tokens = {word: token for token, word in enumerate(self.words)}
        self._passes = []
        for phrases, words in zip(table.passes, spellings, strict=True):
            ids = np.array([self._tokens[word] for word in words], np.uint32) + MARK_COUNT
            self._passes.append(PhrasePass(phrases, ids, table.strongest_first))

    def join(self, tokens: Tokens) -> tuple[Tokens, Indices]:
        """Join indices into `words`. Returns the new tokens, and where each starts in the old."""
        # NEWLINE and UNKNOWN become the two marks, which no phrase has.
        ids, starts = (tokens + MARK_COUNT).astype(np.uint32), np.arange(len(tokens))
        for phrase_pass in self._passes:
            if len(rights := phrase_pass.join(ids)):
                ids, starts = np.delete(ids, rights), np.delete(starts, rights)
        return ids.astype(np.int32) - MARK_COUNT, starts

    def find_phrases(self, words: Sequence[str]) -> Iterator[tuple[str, int, int]]:
        """Each phrase that is joined in these words, with its start and stop."""
        parts = [self._tokens.get(word, UNKNOWN) for word in words]
        tokens, starts = self.join(np.array(parts, np.int32))
        stops = [*starts[1:].tolist(), len(words)]
        for token, start, stop in zip(tokens.tolist(), starts.tolist(), stops, strict=False):
            if stop - start > 1:
                yield self.words[token], start, stop


def join_pass(corpus: EncodedCorpus, phrases: Sequence[Phrase], strongest_first: bool) -> None:
    """Join the phrases by underscores, in place."""
    phrases = _add_aliases(phrases)
    # A phrase that the text already holds as one word takes that word's id.
    words = WordTable()
    add_pool(words, corpus.word_counts.string_pool)
    ids = words.add(list(map(escape_token, _list_words(phrases))))
    phrase_pass = PhrasePass(phrases, ids, strongest_first)
    corpus.rewrite(phrase_pass.join_blocks(corpus.read_blocks()), words.finish()[0])


def join_table(corpus: EncodedCorpus, table: PhraseTable) -> None:
    for phrases in table.passes:
        join_pass(corpus, phrases, table.strongest_first)


def write_text(corpus: EncodedCorpus, location: Location) -> None:
    """White space inside a token is written as an underscore, so that it stays one word."""
    pool = corpus.word_counts.string_pool
    if to_bytes(ESCAPE) in pool:
        for escape in ESCAPES.values():
            pool = pool.replace(to_bytes(escape), b"_")
    starts = find_word_offsets(pool)
    text = memoryview(bytearray(WRITE_BYTES + int(np.diff(starts).max())))
    position = 0
    with open_output(location) as output, track_progress("writing", "words") as writing:
        for ids in corpus.read_blocks():
            writing.update(position := position + len(ids))
            while len(ids):
                id_count, size = write_words(ids, pool, starts, text, MARK_COUNT)
                output.write(text[:size])
                ids = ids[id_count:]


def _list_words(phrases: Sequence[Phrase]) -> list[str]:
    """The left word, the right word and the joined one of each phrase."""
    return [word for left, right, *_ in phrases for word in (left, right, f"{left}_{right}")]


def _add_aliases(phrases: Sequence[Phrase]) -> list[Phrase]:
    """Add our spelling of each phrase whose words were lowered by `str.lower`."""
    by_pair = {(phrase.left, phrase.right): phrase for phrase in phrases}
    for left, right, occurrences, score in phrases:
        if DOT_ABOVE in left or DOT_ABOVE in right:
            pair = strip_dot_above(left), strip_dot_above(right)
            by_pair.setdefault(pair, Phrase(*pair, occurrences, score))
    return list(by_pair.values())


def _find_settled_length(numbers: Ids) -> int:
    """How many ids of a block are joined the same way whatever follows it."""
    if (gaps := numbers[-2::-1] == 0).any():
        return len(numbers) - 1 - int(gaps.argmax())
    # The block is one chain of overlapping phrases. Cut a very long chain at an even position.
    return (len(numbers) - 1) // 2 * 2 if len(numbers) > MAX_CHAIN_LENGTH else 0


def _select_leftmost(numbers: Ids) -> Indices:
    """In each chain of overlapping phrases, the first, the third and so on."""
    starts = np.flatnonzero(numbers != 0)
    chain_starts = np.maximum.accumulate(np.where(np.diff(starts, prepend=-2) > 1, starts, 0))
    return np.extract((starts - chain_starts) % 2 == 0, starts)


def _select_strongest(scores: NDArray[np.float64], numbers: Ids) -> Indices:
    starts = np.flatnonzero(numbers != 0)
    selected: set[int] = set()
    for position in starts[np.argsort(-scores[numbers[starts]], kind="stable")].tolist():
        if position - 1 not in selected and position + 1 not in selected:
            selected.add(position)
    return np.fromiter(selected, np.intp)
