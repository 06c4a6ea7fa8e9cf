"""One epoch of `train` beside gensim, on flags and texts unlike those of the `training` topic.

Unless a case says otherwise, it is CBOW at size 100 on the corpus's first eighth.
Set $KOREAN to a Korean text to add that.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scripts.bench import peers
from scripts.bench.measure import compare
from scripts.bench.peers import Flags

SKIP_GRAM: Flags = {"cbow": 0}
FLAGS: list[Flags] = [{"size": size} for size in (50, 301, 1000, 1024)]
FLAGS += [{"negative": 25}, {"window": 15}]
MANY_WORDS = 10**6


def generate_texts(corpus: Path) -> Iterator[tuple[str, bytes]]:
    content = corpus.read_bytes()
    yield "a thousandth", content[: content.index(b" ", len(content) // 1000)]
    eighth = content[: content.index(b" ", len(content) // 8)]
    words = eighth.split()
    yield "lines of 4 words", join_into_lines(words, 4)
    rare = np.random.default_rng(0).permutation(MANY_WORDS)
    indices = np.linspace(0, len(words), MANY_WORDS, endpoint=False).astype(int)
    mixed = np.insert(np.array(words, object), indices, [b"rare%d" % number for number in rare])
    yield "a million words", join_into_lines(mixed.tolist(), 50)
    if korean := os.environ.get("KOREAN"):
        yield "Korean", Path(korean).read_bytes()
    yield "an eighth", eighth


def join_into_lines(words: list[bytes], length: int) -> bytes:
    return b"\n".join(
        b" ".join(words[start : start + length]) for start in range(0, len(words), length)
    )


def run(corpus: Path, scratch: Path) -> None:
    text, output = scratch / "text", scratch / "vectors.bin"

    def compare_with_gensim(name: str, overrides: Flags) -> None:
        for model, flags in [("CBOW", overrides), ("skip-gram", {**overrides, **SKIP_GRAM})]:
            flags = {"iter": 1, **flags}
            w2v_run, peer_run = (
                peers.train_w2v(text, output, flags),
                peers.train_gensim(text, output, flags),
            )
            compare(f"{name}, {model}", w2v_run, "gensim", peer_run)

    for name, content in generate_texts(corpus):
        text.write_bytes(content)
        compare_with_gensim(name, {"min_count": 1} if name == "a million words" else {})
    for flags in FLAGS:
        compare_with_gensim(" ".join(f"-{name} {value}" for name, value in flags.items()), flags)
