"""Builds fastText's .bin by hand, and says in plain Python what vectors it stands for."""

import struct

import numpy as np

WORDS = ["the", "cat", "cats", "naïve", "кошка", "한국어", "a", "cut\udcd0"]
UNSEEN = ["catlike", "кошки", "한국", "😀", "x"]
COUNTS = [90, 80, 70, 60, 50, 40, 30, 20]
SIZE, BUCKETS = 4, 37
INPUT = np.random.default_rng(0).standard_normal((len(WORDS) + BUCKETS, SIZE)).astype("<f4")


def build_model_bytes(
    version=12, minn=2, maxn=4, bucket=BUCKETS, labels=(), pruned=-1, quantised=False
):
    """`version` is None for the oldest layout."""
    kind, flag = 3 if labels else 2, bytes([quantised]) if version else b""
    data = struct.pack("<2i", 793712314, version) if version else b""
    data += struct.pack("<12id", SIZE, 5, 5, 1, 5, 1, 2, kind, bucket, minn, maxn, 100, 1e-4)
    data += struct.pack("<3iq", len(WORDS) + len(labels), len(WORDS), len(labels), sum(COUNTS))
    data += struct.pack("<q", pruned) if version else b""
    for word, count in zip(WORDS, COUNTS, strict=True):
        data += word.encode(errors="surrogateescape") + struct.pack("<xqb", count, 0)
    data += b"".join(label.encode() + struct.pack("<xqb", 1, 1) for label in labels)
    for matrix in INPUT[: len(WORDS) + bucket], -INPUT[: len(labels or WORDS)]:
        data += flag + struct.pack("<2q", *matrix.shape) + matrix.tobytes()
    return data


def compute_bucket(ngram):
    state = 2166136261
    for byte in struct.unpack(f"{len(ngram)}b", ngram):  # signed
        state = ((state ^ byte) * 16777619) % 2**32
    return state % BUCKETS


def compute_vector(word, minn=2, maxn=4):
    marked = f"<{word}>"
    spans = ((at, at + n) for n in range(minn, maxn + 1) for at in range(len(marked) - n + 1))
    ngrams = [marked[start:stop] for start, stop in spans if marked[start:stop] not in "<>"]
    rows = [len(WORDS) + compute_bucket(ngram.encode(errors="surrogateescape")) for ngram in ngrams]
    return INPUT[rows + ([WORDS.index(word)] if word in WORDS else [])].mean(axis=0)
