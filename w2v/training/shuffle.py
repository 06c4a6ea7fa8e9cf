"""Shuffles a corpus that need not fit in memory.

Each epoch reads blocks of the encoded text, in a random order, into a shuffle buffer. There they
are cut into segments, which are shuffled again and grouped into chunks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.encoded import EncodedCorpus
from w2v.training.sentences import cut_segments
from w2v.vectors.blocks import split_row_blocks

# Short blocks mix best. They grow with the corpus, so that one larger than memory is still read
# from the disk at full speed.
MIN_BLOCK_IDS, MAX_BLOCK_IDS, MIN_BLOCK_COUNT = 3600, 1 << 17, 1 << 13
# A block's boundary moves back by up to this many ids to reach a line end.
MARGIN = 2000
MIN_BUFFER_IDS, IDS_PER_TASK = 1 << 20, 3 << 18

type Segments = NDArray[np.int64]  # rows of a start and stop in `ids`, and the start in the corpus
type MapFunction = Callable[[Callable[[slice], Segments], list[slice]], Iterable[Segments]]


@dataclass(frozen=True)
class ShuffleBuffer:
    """Some blocks in memory, with their segments in a random order."""

    epoch: int
    ids: NDArray[np.uint32]
    segments: Segments
    segments_per_chunk: int
    # The run's position before each chunk and after the last, in ids over all epochs.
    chunk_offsets: NDArray[np.int64]


def shuffle_corpus(
    corpus: EncodedCorpus,
    epoch_count: int,
    seed: int,
    segment_tokens: int,
    segments_per_chunk: int,
    buffer_tokens: int,
    position: int = 0,
    map_function: MapFunction = map,
) -> Iterator[ShuffleBuffer]:
    """The buffers from `position` on. Each stays valid until two more are taken.

    The order does not depend on `position`, so a run can resume anywhere.
    """
    length = corpus.length
    block_ids = min(max(length // MIN_BLOCK_COUNT, MIN_BLOCK_IDS), MAX_BLOCK_IDS)
    if segment_tokens > MIN_BLOCK_IDS:
        # With its margin, such a block splits into long segments and leaves no short remainder.
        span = segment_tokens - MARGIN
        block_ids = span * max(1, block_ids // span)
    all_starts = np.arange(0, length, block_ids)
    buffer_count = -(-length // max(buffer_tokens, MIN_BUFFER_IDS))
    shape = (-(-len(all_starts) // buffer_count), MARGIN + block_ids)
    arrays = [np.empty(shape, np.uint32) for _ in range(2)]

    for epoch in range(position // length, epoch_count):
        stop = epoch * length
        order = np.random.default_rng([seed, epoch]).permutation(all_starts)
        for starts in map(np.sort, np.array_split(order, buffer_count)):
            start, stop = stop, stop + int(np.minimum(block_ids, length - starts).sum())
            if stop <= position:
                continue
            arrays.reverse()
            blocks = arrays[0][: len(starts)]
            read_part = partial(_read_segments, corpus, starts, blocks, segment_tokens)
            parts = split_row_blocks(*blocks.shape, IDS_PER_TASK)
            segments = np.concatenate(list(map_function(read_part, parts)))
            permutation = np.random.default_rng([seed, epoch, start]).permutation(len(segments))
            chunk_count = -(-len(segments) // segments_per_chunk)
            offsets = start + np.arange(chunk_count + 1) * (stop - start) // chunk_count
            ids = arrays[0].reshape(-1)
            yield ShuffleBuffer(epoch, ids, segments[permutation], segments_per_chunk, offsets)


def _read_segments(
    corpus: EncodedCorpus,
    starts: NDArray[np.int64],
    blocks: NDArray[np.uint32],
    segment_tokens: int,
    part: slice,
) -> Segments:
    """Fill `blocks[part]`, and cut them into segments."""
    for start, ids in zip(starts[part].tolist(), blocks[part], strict=True):
        margin = min(MARGIN, start)
        corpus.read_into(start - margin, ids[MARGIN - margin : MARGIN + corpus.length - start])
    segments = cut_segments(blocks[part], starts[part], MARGIN, corpus.length, segment_tokens)
    segments[:, :2] += part.start * blocks.shape[1]
    return segments
