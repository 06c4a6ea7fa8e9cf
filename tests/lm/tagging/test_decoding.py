from itertools import pairwise, product

import numpy as np

from w2v.tagging._decoding import decode_tags


def is_valid(tags):
    return all(b % 2 or not b or a in (b - 1, b) for a, b in pairwise([0, *tags]))


def search_best_path(scores):
    paths = filter(is_valid, product(range(scores.shape[1]), repeat=len(scores)))
    return max(paths, key=lambda path: sum(row[tag] for row, tag in zip(scores, path, strict=True)))


def test_decoding_finds_the_best_of_all_valid_paths():
    lengths = np.array([3, 0, 1, 5, 2, 4] * 4)
    scores = np.random.default_rng(1).normal(size=(lengths.sum(), 5)).astype(np.float32)
    scores[:, 2::2] += 1  # favours invalid paths that begin with I
    sentences = np.split(scores, np.cumsum(lengths)[:-1])
    expected = [tag for sentence in sentences for tag in search_best_path(sentence)]
    assert not is_valid(scores.argmax(axis=1))
    assert decode_tags(scores, lengths).tolist() == expected


def test_tags_stay_valid_whatever_the_scores():
    values = np.array([np.nan, np.inf, -np.inf, 0, 1], np.float32)
    scores = np.random.default_rng(1).choice(values, (4000, 5))
    tags = decode_tags(scores, np.full(1000, 4))
    assert all(map(is_valid, tags.reshape(1000, 4).tolist()))
