"""The one pass over the text, which numbers and counts its words on all threads.

It can also store the ids in a temporary file, which every model reads in place of the text.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import NoReturn, Self

import numpy as np
from numpy.typing import NDArray
lazy from xxhash import xxh3_128

from w2v.corpus._words import WordTable, find_absent, mark_line_ends, release_freed_memory
from w2v.corpus.settings import DEFAULT_SETTINGS, CorpusSettings
from w2v.corpus.sources import Source, Sources, resolve_sources
from w2v.corpus.string_pool import (
    MARKS_POOL,
    measure_tokens,
    renumber,
    select_words,
    split_pool,
)
from w2v.corpus.text import Block, read_blocks
from w2v.corpus.tokens import (
    DOCUMENT_END,
    DOT_ABOVE,
    LINE_END,
    MARK_COUNT,
    WordIndex,
    build_alias_map,
    escape_token,
    normalize_block,
    to_bytes,
)
from w2v.corpus.vocabulary import Vocabulary, check_limits, select_most_frequent
from w2v.errors import W2VError, format_message
from w2v.io import get_display_name
from w2v.io.random_access import ScratchFile
from w2v.runtime.progress import track_progress
from w2v.runtime.resources import UNCHECKED_BYTES, apply_limits, require_memory
from w2v.runtime.threads import parallel_map

# One of the table's capacities, so that the check before each growth meets this limit exactly.
MAX_DISTINCT_WORDS = 5 << 27
BASELINE_BYTES = 64 << 20  # for the interpreter and the blocks being read
MEMORY_REMEDY = (
    t"try `normalize=True`, or run build-vocab on part of the text and train with `vocabulary`"
)
# Represents every word outside a fixed vocabulary. Like a line break, it cannot be a word.
OTHER_WORDS = "\r"
SAMPLE_BYTES = 1 << 20
BLOCKS_PER_TASK = 4
ID_BYTES = 4
BLOCK_IDS = 1 << 18

# Of the text's characters. Chinese news and reviews have over 0.85, and segmented 0.003.
MAX_NON_WORD_FRACTION = 0.75
MIN_NON_WORD_CHARACTERS = 200  # a few names are no evidence
# For each kind in `measure_tokens`: the minimum number of such tokens, the problem and the remedy.
NON_WORD_KINDS = (
    (
        1,
        "is Chinese or Japanese without spaces between its words",
        "run a word segmenter first, such as jieba for Chinese or MeCab for Japanese",
    ),
    (
        1,
        "is Thai, Lao, Khmer, Burmese or Tibetan without spaces between its words",
        "run a word segmenter first, such as ICU's, or PyThaiNLP for Thai",
    ),
    (
        10,
        "its lists hold sentences or paragraphs, not words",
        "each item is one token, so join each list into one string, or split it into words",
    ),
    (
        10,
        "its tokens are not words",
        "put spaces between the words, with a word segmenter if the language needs one",
    ),
)

type Ids = NDArray[np.uint32]
# A block's ids before `mark_line_ends`, and whether it starts inside a line and ends a file.
type UnmarkedIds = tuple[Ids, bool, bool]


@dataclass(frozen=True)
class WordCounts:
    """Every distinct token and its count, by provisional id. Rare words cost only a few bytes."""

    string_pool: bytes
    counts: NDArray[np.int64]
    fingerprint: str
    sample: bytes = b""  # the start of the text, to check a fixed vocabulary against
    integers: bool = False  # whether the tokens that spell integers were passed as integers
    # The latest result of `build_vocabulary`, with the ids of its entries.
    selection: list[tuple[Vocabulary, NDArray[np.intp]]] = field(default_factory=list, init=False)

    def build_vocabulary(self, min_count: int, max_vocab: int | None = None) -> Vocabulary:
        first = MARK_COUNT + self.string_pool.startswith(MARKS_POOL + to_bytes(OTHER_WORDS))
        ids = first + select_most_frequent(self.counts[first:], min_count, max_vocab)
        counts = np.append(self.counts[:MARK_COUNT].sum(), self.counts[ids])
        ids = np.append(LINE_END, ids)
        vocabulary = Vocabulary.from_pool(select_words(self.string_pool, ids), counts)
        self.selection[:] = [(vocabulary, ids)]
        return vocabulary


@apply_limits
def count_words(
    source: Source,
    settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    *,
    min_count: int = 1,
    max_vocab: int | None = None,
) -> Vocabulary:
    """Count exactly. The limits are those of `Vocabulary.trimmed`, and save memory here."""
    check_limits(min_count, max_vocab)
    return count_tokens(source, settings, threads).build_vocabulary(min_count, max_vocab)


def count_tokens(
    source: Source,
    settings: CorpusSettings,
    threads: int | None,
    store_ids: Callable[[int, Ids], None] | None = None,
    only: Sequence[str] | None = None,
    with_fingerprint: bool = False,
) -> WordCounts:
    """Read the corpus. Words outside `only` share an id.

    `store_ids(position, ids)` is called for each run of ids, on any thread.
    """
    sources = resolve_sources(source)
    table = WordTable(_check_growth, with_fingerprint)
    if only and not settings.keep_dotted_i:
        only = [*only, *build_alias_map(only)]
    other_id = None if only is None else int(table.add([OTHER_WORDS, *map(escape_token, only)])[0])
    length, sample, has_integers, is_inside_line = 0, b"", False, False

    def look_up(block: Block) -> tuple[Block, Ids, Ids]:
        if block.unread:
            block = block._replace(text=block.unread.read(), unread=None)
        if settings.normalize and not block.verbatim:
            text = normalize_block(block.text, settings.normalize, settings.keep_dotted_i)
            block = block._replace(text=text)
        ids = table.look_up(block.text, other_id)
        return block, ids, find_absent(block.text, ids)

    def assign_ids(task: list[tuple[Block, Ids, Ids]]) -> tuple[int, list[UnmarkedIds]]:
        """The only serial step. Returns the position of these blocks, and their ids."""
        nonlocal length, sample, has_integers, is_inside_line
        start, parts = length, []
        for block, ids, absent in task:
            table.assign_ids(block.text, ids, absent)
            has_integers |= block.integers
            if len(sample) < SAMPLE_BYTES:
                sample += block.text[:SAMPLE_BYTES]
            parts.append((ids, is_inside_line, block.ends_file))
            if len(ids):
                is_inside_line = ids.item(-1) != DOCUMENT_END
            length += len(ids)
        return start, parts

    def count_ids(run: tuple[int, list[UnmarkedIds]]) -> int:
        start, parts = run
        for ids, starts_inside_line, ends_file in parts:
            mark_line_ends(ids, starts_inside_line)
            if ends_file and ids[-1] == LINE_END:
                ids[-1] = DOCUMENT_END
        ids = np.concatenate([ids for ids, _, _ in parts])
        table.count(ids)
        if store_ids:
            store_ids(start, ids)
        return start + len(ids)

    try:
        with (
            closing(read_blocks(sources, settings, deferred=True)) as blocks,
            closing(
                parallel_map(
                    lambda task: list(map(look_up, task)),
                    batched(blocks, BLOCKS_PER_TASK, strict=False),
                    threads,
                )
            ) as tasks,
            closing(parallel_map(count_ids, map(assign_ids, tasks), threads)) as positions,
            track_progress("reading", "words") as reading,
        ):
            for position in positions:
                reading.update(position)
        string_pool, counts = table.finish()
    except MemoryError:
        message = t"out of memory after {table.size:,} distinct words; {MEMORY_REMEDY}"
        raise W2VError(message) from None
    if not sources.is_partition:
        if not counts[MARK_COUNT:].any():
            refuse_empty(sources)
        words = memoryview(string_pool)[len(MARKS_POOL) :]
        require_words(measure_tokens(words, counts[MARK_COUNT:]), _get_name(sources))
    fingerprint = ""
    if with_fingerprint:
        digest = hashlib.sha256(string_pool)
        digest.update(f"{length} {table.checksum}".encode())
        fingerprint = digest.hexdigest()[:32]
    return WordCounts(string_pool, counts, fingerprint, sample, has_integers)


def require_words(totals: NDArray[np.int64], name: str = "the corpus") -> None:
    """Refuse a text whose `measure_tokens` totals show clauses or paragraphs in place of words."""
    *characters, token_count, character_count = totals.tolist()
    min_token_count, problem, remedy = NON_WORD_KINDS[np.argmax(characters)]
    limit = max(MIN_NON_WORD_CHARACTERS, MAX_NON_WORD_FRACTION * character_count)
    if sum(characters) >= limit and token_count >= min_token_count:
        evidence = f"{sum(characters) / character_count:.0%} of it is long tokens that hardly recur"
        raise W2VError(f"{name}: {problem} ({evidence}); {remedy}")


def refuse_empty(sources: Sources) -> NoReturn:
    raise W2VError(f"{_get_name(sources)}: holds no words")


def _get_name(sources: Sources) -> str:
    return get_display_name(sources.files[0]) if len(sources.files) == 1 else "the corpus"


def _check_growth(word_count: int, required_bytes: int) -> None:
    if word_count >= MAX_DISTINCT_WORDS:
        raise W2VError(
            t"the corpus has over {MAX_DISTINCT_WORDS:,} distinct words; {MEMORY_REMEDY}"
        )
    if required_bytes > UNCHECKED_BYTES:
        subject = f"counting over {word_count:,} distinct words"
        require_memory(required_bytes + BASELINE_BYTES, subject, format_message(MEMORY_REMEDY))


class EncodedCorpus:
    """Every token, rare ones too, under a provisional id: its rank by first appearance.

    Each line ends with one mark: DOCUMENT_END if it is empty or a file's last, else LINE_END.
    """

    def __init__(
        self, file: ScratchFile, word_counts: WordCounts, keep_dotted_i: bool = False
    ) -> None:
        self._file, self.keep_dotted_i = file, keep_dotted_i
        self._set_counts(word_counts)

    def _set_counts(self, word_counts: WordCounts) -> None:
        self.word_counts = word_counts
        self.counts = word_counts.counts
        self.length = int(word_counts.counts.sum())
        # The same for the same words and lines, however they were compressed or read.
        self.fingerprint = word_counts.fingerprint

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def read_into(self, start: int, out: NDArray[np.uint32]) -> None:
        """Fill `out` with the ids from position `start` on. Threads may call this at once."""
        if not 0 <= start <= self.length - len(out):
            raise IndexError(f"{len(out)} ids from {start} are outside a corpus of {self.length}")
        self._file.read_into(start * ID_BYTES, out.data)

    def read_blocks(self, size: int | None = None) -> Iterator[NDArray[np.uint32]]:
        """All the ids in order, each block in an array of its own."""
        size = size or BLOCK_IDS
        for start in range(0, self.length, size):
            ids = np.empty(min(size, self.length - start), np.uint32)
            self.read_into(start, ids)
            yield ids

    def rewrite(self, blocks: Iterable[NDArray[np.uint32]], string_pool: bytes) -> None:
        """Replace the text with one in the ids of this pool, and renumber its words.

        `blocks` may read this corpus as it is overwritten, if reading stays ahead of writing.
        """
        new_ids = np.full(string_pool.count(b" "), -1, np.int32)
        new_ids[:MARK_COUNT], id_count = range(MARK_COUNT), MARK_COUNT
        counts, digest = np.zeros(len(new_ids), np.int64), xxh3_128()
        self._file.stream.seek(0)
        for ids in blocks:
            id_count = renumber(ids, new_ids, counts, id_count)
            self._file.append(ids.data)
            digest.update(ids.data)
        self._file.stream.truncate()
        old_ids, used_ids = np.empty(id_count, np.intp), np.flatnonzero(new_ids >= 0)
        old_ids[new_ids[used_ids]] = used_ids
        digest.update(string_pool := select_words(string_pool, old_ids))
        self._set_counts(
            replace(
                self.word_counts,
                string_pool=string_pool,
                counts=counts[:id_count],
                fingerprint=digest.hexdigest(),
            )
        )

    def build_vocabulary(self, min_count: int, max_vocab: int | None = None) -> Vocabulary:
        """The `max_vocab` most frequent words that reach `min_count`, after `</s>`."""
        vocabulary = self.word_counts.build_vocabulary(min_count, max_vocab)
        release_freed_memory()
        return vocabulary

    def build_id_map(self, vocabulary: Vocabulary) -> NDArray[np.int32]:
        """For each provisional id, its entry in `vocabulary` or -1. Both marks give 0."""
        pool = self.word_counts.string_pool
        selected, ids = self.word_counts.selection.pop() if self.word_counts.selection else (0, 0)
        if selected is vocabulary and to_bytes(DOT_ABOVE) not in pool:  # which may mean aliases
            entries = np.full(len(self.counts), -1, np.int32)
            entries[ids] = np.arange(len(vocabulary))
        else:
            index = WordIndex(vocabulary.words, exact=self.keep_dotted_i)
            entries = np.concatenate(list(map(index.encode, split_pool(pool))))
            entries[entries < 0] = -1
        entries[:MARK_COUNT] = 0
        release_freed_memory()
        return entries

    def release_words(self) -> None:
        """Free the words and their counts. The ids can still be read."""
        self._set_counts(WordCounts(b"", np.array([self.length]), self.fingerprint))


def encode_corpus(
    source: Source,
    settings: CorpusSettings = DEFAULT_SETTINGS,
    threads: int | None = None,
    *,
    only: Sequence[str] | None = None,
    with_fingerprint: bool = True,
) -> EncodedCorpus:
    """Read the text once. With `only`, all other words share one id and cost no memory."""
    with ExitStack() as on_failure:
        file = on_failure.enter_context(ScratchFile(settings.temp_directory))

        def store_ids(start: int, ids: NDArray[np.uint32]) -> None:
            file.write_at(start * ID_BYTES, ids.data)

        counts = count_tokens(source, settings, threads, store_ids, only, with_fingerprint)
        on_failure.pop_all()
    release_freed_memory()
    return EncodedCorpus(file, counts, settings.keep_dotted_i)
