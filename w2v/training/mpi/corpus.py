"""Each rank reads a partition of the corpus. The ranks sum their counts, and rebalance the text.

The sums are exact, and no rank ever holds all of the rare words or pairs.
"""

import zlib
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from w2v.corpus import CorpusSettings, EncodedCorpus, Sources, encode_corpus
from w2v.corpus._words import WordTable
from w2v.corpus.encoded import WordCounts, count_tokens, refuse_empty, require_words
from w2v.corpus.partitioning import partition_sources
from w2v.corpus.phrases.kept import KeptPhrases
from w2v.corpus.phrases.learning import (
    CountedText,
    CountReducer,
    Pairs,
    PhraseModel,
    PhraseSettings,
    join_phrases,
)
from w2v.corpus.string_pool import (
    MARKS_POOL,
    add_pool,
    find_word_offsets,
    get_words,
    measure_tokens,
    select_words,
    split_pool,
)
from w2v.corpus.text import log_skipped
from w2v.corpus.tokens import LINE_END, MARK_COUNT, WordIndex
from w2v.corpus.vocabulary import select_most_frequent
from w2v.errors import require
from w2v.io.random_access import ScratchFile
from w2v.training.corpus import TrainingCorpus, compute_perplexity
from w2v.training.mpi.communicator import Communicator
from w2v.training.mpi.exchange import count_trainers
from w2v.training.settings import RunSettings
from w2v.training.shuffle import MARGIN

# Each rank scatters this many ids at a time.
SCATTERED_IDS = 1 << 20
# In the scattered text, this is the id of unknown words, and word w has the id UNKNOWN_ID + w.
UNKNOWN_ID = MARK_COUNT


def count_words(
    communicator: Communicator,
    sources: Sources,
    corpus_settings: CorpusSettings,
    settings: RunSettings,
) -> WordCounts:
    partition = _get_rank_partition(communicator, sources, corpus_settings)
    local_counts = count_tokens(partition, corpus_settings, settings.threads)
    _log_skipped_records(communicator, partition, corpus_settings)
    return sum_counts(communicator, local_counts, sources, settings)[0]


def encode_partition(
    communicator: Communicator,
    sources: Sources,
    settings: CorpusSettings,
    threads: int | None,
    only: list[str] | None,
    phrases: PhraseModel,
    cleanup: ExitStack,
) -> tuple[EncodedCorpus, KeptPhrases | None]:
    """This rank's partition, which `cleanup` closes, with the whole corpus's phrases joined."""
    partition = _get_rank_partition(communicator, sources, settings)
    encoded = cleanup.enter_context(encode_corpus(partition, settings, threads, only=only))
    _log_skipped_records(communicator, partition, settings)
    communicator.require_equal(isinstance(phrases, PhraseSettings) and phrases, t"`phrases`")
    normalize = settings.normalize
    return encoded, join_phrases(encoded, phrases, normalize, threads, JobTotals(communicator))


def sum_counts(
    communicator: Communicator, local_counts: WordCounts, sources: Sources, settings: RunSettings
) -> tuple[WordCounts, int]:
    """The counts of the words that the vocabulary may keep, and the number of distinct words."""
    totals, distinct_count = reduce_counts(
        communicator, local_counts, settings.min_count, settings.max_vocab
    )
    if not distinct_count:
        refuse_empty(sources)
    return totals, distinct_count


def scatter_corpus(
    communicator: Communicator,
    corpus: TrainingCorpus,
    corpus_settings: CorpusSettings,
    settings: RunSettings,
) -> TrainingCorpus:
    """Exchange the ranks' partitions for the text that each trains on."""
    lengths = communicator.allgather(corpus.encoded.length)
    perplexity = compute_perplexity(corpus.sampling_counts, vars(settings).get("sample") or 0)
    trainer_count = communicator.bcast(
        count_trainers(sum(lengths) * settings.iter, perplexity, communicator.size)
    )
    with ExitStack() as on_failure:
        file = on_failure.enter_context(ScratchFile(corpus_settings.temp_directory))
        length = _scatter_text(
            communicator, corpus.encoded, corpus.id_map, max(lengths), trainer_count, file
        )
        on_failure.pop_all()
    fingerprint = f"{sum(lengths)} {zlib.crc32(corpus.corpus_counts.data)}"
    id_map = np.arange(-UNKNOWN_ID, len(corpus.vocabulary), dtype=np.int32)
    id_map[:MARK_COUNT], id_map[UNKNOWN_ID] = 0, -1
    # The trainer needs no words, and of the counts only their sum.
    encoded = EncodedCorpus(file, WordCounts(b"", np.array([length]), fingerprint))
    return replace(corpus, encoded=encoded, id_map=id_map)


def _get_rank_partition(
    communicator: Communicator, sources: Sources, settings: CorpusSettings
) -> Sources:
    require(bool(sources.files), "distributed training reads files, not sentences from Python")
    communicator.require_equal(settings.normalize, t"`normalize`")
    communicator.require_equal(settings.field, t"`field`")
    partitions = partition_sources(sources, settings, communicator.size)
    communicator.require_equal(partitions, "corpus")
    return partitions[communicator.rank]


def _log_skipped_records(
    communicator: Communicator, partition: Sources, settings: CorpusSettings
) -> None:
    if settings.field is not None:
        log_skipped(sum(communicator.allgather(partition.records), Counter()), settings.field)


def _scatter_text(
    communicator: Communicator,
    encoded: EncodedCorpus,
    id_map: NDArray[np.int32],
    max_length: int,
    trainer_count: int,
    file: ScratchFile,
) -> int:
    """Send each training rank an equal part of the text. Returns this rank's number of ids."""
    new_ids = np.select([id_map > 0, id_map == 0], [id_map + UNKNOWN_ID, LINE_END], UNKNOWN_ID)
    new_ids = new_ids.astype(np.uint32)
    length = 0
    for start in range(0, max_length, SCATTERED_IDS):
        ids = np.empty(min(max(encoded.length - start, 0), SCATTERED_IDS), np.uint32)
        encoded.read_into(min(start, encoded.length), ids)
        parts = _cut_at_lines(new_ids.take(ids), trainer_count)
        for part in communicator.alltoall(parts + [ids[:0]] * (communicator.size - trainer_count)):
            # The next part is from elsewhere in the text, so no window may cross into it.
            if len(part) and part[-1] != LINE_END:
                part = np.append(part, np.uint32(LINE_END))
            file.append(part.data)
            length += len(part)
    return length


def _cut_at_lines(ids: NDArray[np.uint32], parts: int) -> list[NDArray[np.uint32]]:
    """Equal parts, each cut moved back to a line end if one is near."""
    cuts = []
    for cut in (len(ids) * part // parts for part in range(1, parts)):
        start = max(cut - MARGIN, 0)
        ends = np.flatnonzero(ids[start:cut] == LINE_END)
        cuts.append(start + int(ends[-1]) + 1 if len(ends) else cut if start else 0)
    return np.split(ids, cuts)


@dataclass(frozen=True)
class CountedWords:
    string_pool: bytes
    counts: NDArray[np.int64]
    positions: NDArray[np.int64]  # orders the words by first occurrence in the whole corpus

    @classmethod
    def concatenate(cls, parts: list[CountedWords]) -> CountedWords:
        return cls(
            b"".join(part.string_pool for part in parts),
            np.concatenate([np.empty(0, np.int64), *(part.counts for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.positions for part in parts)]),
        )

    def take(self, indices: NDArray[np.intp], starts: NDArray[np.int64] | None = None) -> Self:
        string_pool = select_words(self.string_pool, indices, starts)
        return type(self)(string_pool, self.counts[indices], self.positions[indices])


def reduce_counts(
    communicator: Communicator, local_counts: WordCounts, min_count: int, max_vocab: int | None
) -> tuple[WordCounts, int]:
    """The counts of the words that the vocabulary may keep, and the number of distinct words."""
    parts = _split_by_owner(local_counts, communicator.rank, communicator.size)
    summed = _sum_duplicates(communicator.alltoall(parts))
    del parts
    require_words(communicator.allreduce(measure_tokens(summed.string_pool, summed.counts)))
    # The most frequent word stays in any case, for the message that none is frequent enough.
    threshold = min(min_count, int(summed.counts.max(initial=0)))
    if owned_count := len(summed.counts):
        summed = summed.take(select_most_frequent(summed.counts, threshold, max_vocab))
    words = CountedWords.concatenate(communicator.allgather(summed))
    words = words.take(np.argsort(words.positions))
    sums = communicator.allreduce(np.append(local_counts.counts[:MARK_COUNT], owned_count))
    counts = np.append(sums[:MARK_COUNT], words.counts)
    return WordCounts(MARKS_POOL + words.string_pool, counts, ""), int(sums[MARK_COUNT])


def _split_by_owner(word_counts: WordCounts, rank: int, rank_count: int) -> list[CountedWords]:
    """Each word goes to one rank: the sum of its bytes, modulo the number of ranks."""
    parts: list[list[CountedWords]] = [[] for _ in range(rank_count)]
    first = MARK_COUNT
    for block in split_pool(word_counts.string_pool.removeprefix(MARKS_POOL)):
        starts = find_word_offsets(block)
        ids = np.arange(first, first := first + len(starts) - 1)
        words = CountedWords(block, word_counts.counts[ids], (rank << 32) + ids)
        sums = np.add.reduceat(np.frombuffer(block, np.uint8), starts[:-1], dtype=np.int64)
        owners = sums % rank_count
        for owner, part in enumerate(parts):
            part.append(words.take(np.flatnonzero(owners == owner), starts))
    return [CountedWords.concatenate(part) for part in parts]


def _sum_duplicates(parts: list[CountedWords]) -> CountedWords:
    """Each word once, in order of first appearance."""
    words, table = CountedWords.concatenate(parts), WordTable()
    indices = add_pool(table, words.string_pool) - MARK_COUNT
    string_pool = table.finish()[0].removeprefix(MARKS_POOL)
    counts = np.bincount(indices, words.counts).astype(np.int64)
    positions = np.full(len(counts), np.iinfo(np.int64).max)
    np.minimum.at(positions, indices, words.positions)
    return CountedWords(string_pool, counts, positions)


class JobTotals(CountReducer):
    """Sums the counts that score phrases, so that every rank finds those of the whole text."""

    def __init__(self, communicator: Communicator) -> None:
        self._communicator = communicator

    def count_words(self, corpus: EncodedCorpus, min_count: int) -> CountedText:
        """In ids that all ranks share. Words too rare for a phrase become marks, which none has."""
        frequent, _ = reduce_counts(self._communicator, corpus.word_counts, min_count + 1, None)
        words = get_words(frequent.string_pool, np.arange(len(frequent.counts)))
        index, blocks = WordIndex(words, exact=True), split_pool(corpus.word_counts.string_pool)
        ids = np.concatenate(list(map(index.encode, blocks))).clip(min=0).astype(np.uint32)
        total = sum(self._communicator.allgather(int(corpus.counts[MARK_COUNT:].sum())))
        return CountedText(
            frequent, total, lambda: map(ids.take, corpus.read_blocks()), corpus.length
        )

    def merge_pairs(self, tables: list[Pairs], min_count: int) -> Pairs:
        """Each pair is summed by one rank, so that none holds all of the rare pairs."""
        communicator, local_pairs = self._communicator, super().merge_pairs(tables, 0)
        owners = (local_pairs["pair"] + (local_pairs["pair"] >> 32)) % communicator.size
        parts = (local_pairs[owners == rank] for rank in range(communicator.size))
        owned = np.concatenate(communicator.alltoall(list(parts)))
        _, first_indices, indices = np.unique(owned["pair"], return_index=True, return_inverse=True)
        summed = owned[first_indices]
        summed["value"] = np.bincount(indices, owned["value"])
        return np.concatenate(communicator.allgather(super().merge_pairs([summed], min_count)))
