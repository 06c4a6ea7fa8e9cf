from collections import Counter
from functools import partial

import numpy as np
import pytest

from w2v.corpus import encode_corpus
from w2v.corpus.tokens import MARK_COUNT
from w2v.training import shuffle
from w2v.training.shuffle import shuffle_corpus


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(shuffle, "MIN_BUFFER_IDS", 70_000)


def encode_lines(line_length, tokens=200_000):
    words = [f"w{k % 997}" for k in range(tokens)]
    return encode_corpus(words[k : k + line_length] for k in range(0, tokens, line_length))


def read_segments(buffers):
    for buffer in buffers:
        for start, stop, position in buffer.segments.tolist():
            yield buffer.epoch, position, buffer.ids[start:stop].copy()


@pytest.mark.parametrize("line_length", [1, 7, 499, 5000, 200_000])
def test_each_epoch_covers_each_id_once(line_length):
    with encode_lines(line_length) as corpus:
        segments = sorted(
            read_segments(shuffle_corpus(corpus, 2, 1, 500, 3, 0)), key=lambda segment: segment[:2]
        )
        whole = np.concatenate(list(corpus.read_blocks()))
    assert np.array_equal(np.concatenate([ids for *_, ids in segments]), np.tile(whole, 2))
    assert all(0 < len(ids) <= 500 for *_, ids in segments)
    assert all(
        np.array_equal(ids, whole[position : position + len(ids)]) for _, position, ids in segments
    )
    if line_length < 500:
        assert all(ids[-1] < MARK_COUNT for *_, ids in segments)


def test_the_order_is_new_each_epoch_and_follows_from_the_seed():
    with encode_lines(10) as corpus:
        first, again, other = (
            [
                (epoch, position)
                for epoch, position, _ in read_segments(shuffle_corpus(corpus, 2, seed, 500, 1, 0))
            ]
            for seed in (1, 1, 2)
        )
    assert first == again != other
    count = Counter(epoch for epoch, _ in first)[0]
    positions = [position for _, position in first]
    assert positions[:count] != positions[count:]
    assert abs(np.corrcoef(positions[:count], range(count))[0, 1]) < 0.6


def test_chunk_offsets_rise_through_the_run_and_mark_where_to_resume():
    with encode_lines(10) as corpus:
        buffers = partial(shuffle_corpus, corpus, 3, 1, 500, 4, 0)
        chunk_offsets = [buffer.chunk_offsets for buffer in buffers()]
        rising = np.concatenate([[0], *(offsets[1:] for offsets in chunk_offsets)])
        assert (np.diff(rising) > 0).all()
        assert rising[-1] == 3 * corpus.length
        assert np.array_equal(next(buffers(chunk_offsets[4][2])).chunk_offsets, chunk_offsets[4])
        assert np.array_equal(next(buffers(chunk_offsets[4][-1])).chunk_offsets, chunk_offsets[5])
        assert not list(buffers(rising[-1]))
