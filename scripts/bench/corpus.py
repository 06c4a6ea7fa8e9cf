"""Counting words beside gensim, and what the size and shape of a corpus cost."""

import gzip
import shlex
import shutil
from itertools import batched
from pathlib import Path

from scripts.bench.measure import W2V, Measurement, compare, measure, measure_peer, measure_python

GENSIM_SCAN = """
import sys
from gensim.models import Word2Vec
Word2Vec().scan_vocab(corpus_file=sys.argv[1])
"""
DECOMPRESS = """
import gzip, sys
with gzip.open(sys.argv[1]) as file:
    while file.read(1 << 18): pass
"""
QUIET_FLAGS = ["-output", "/dev/null", "-debug", "0"]
# One short epoch, so that reading takes a far larger fraction of the time than usual.
TRAIN = [*W2V, "train", "-iter", "1", "-binary", "1", *QUIET_FLAGS]
BUILD_VOCAB = [*W2V, "build-vocab", *QUIET_FLAGS]
POST_ENDINGS = ["😊", " https://t.co/Ab3dE5gH1x", " &amp; more 👍🏽", "!"]


def run(corpus: Path, scratch: Path) -> None:
    measure_counting(corpus, scratch)
    measure_normalization(corpus, scratch)
    measure_input_formats(corpus, scratch)
    measure_line_lengths(corpus, scratch)


def measure_counting(corpus: Path, scratch: Path) -> None:
    w2v_run = measure(*BUILD_VOCAB, "-train", corpus)
    compare("build-vocab", w2v_run, "gensim", measure_peer(GENSIM_SCAN, corpus))
    print_result(
        "build-vocab -normalize 1",
        measure(*BUILD_VOCAB, "-train", corpus, "-normalize", 1),
        w2v_run,
    )
    with (rare := scratch / "rare.txt").open("w") as file:
        file.writelines(f"r{n} w{n % 1000}\n" for n in range(5_000_000))
    print_result("build-vocab, 5M one-off words", measure(*BUILD_VOCAB, "-train", rare), w2v_run)


def measure_normalization(corpus: Path, scratch: Path) -> None:
    """`-normalize 1` may take 1.2 times as long as `basic`, on plain text and on posts."""
    with (
        corpus.open(encoding="utf-8") as source,
        (posts := scratch / "posts.txt").open("w") as file,
    ):
        words = source.read(30_000_000).split()
        for n, line in enumerate(batched(words, 12, strict=False)):
            file.write(f"@User{n % 999} {' '.join(line)}{POST_ENDINGS[n % len(POST_ENDINGS)]}\n")
    for name, path in {"text": corpus, "posts": posts}.items():
        command = [*BUILD_VOCAB, "-train", path, "-normalize"]
        print_result(
            f"-normalize 1 and basic, {name}", measure(*command, 1), measure(*command, "basic")
        )


def measure_input_formats(corpus: Path, scratch: Path) -> None:
    baseline = train_on_pipe([corpus], min_count=5)
    print_result("train, piped", baseline, baseline)
    print_result(
        "train, piped ten times over", train_on_pipe([corpus] * 10, min_count=50), baseline
    )
    with corpus.open("rb") as plain, gzip.open(compressed := scratch / "text.gz", "wb", 1) as file:
        shutil.copyfileobj(plain, file)
    note = f"decompression alone takes {measure_python(DECOMPRESS, compressed).seconds:.2f} s"
    print_result("train, gzip", measure(*TRAIN, "-train", compressed), baseline, note)


def measure_line_lengths(corpus: Path, scratch: Path) -> None:
    """Train on the corpus twice over, in lines of three lengths."""
    words, text = corpus.read_bytes().split(), scratch / "lines.txt"
    results = {}
    for length in (1000, 5, 2 * len(words)):
        lines = b"\n".join(b" ".join(words[i : i + length]) for i in range(0, len(words), length))
        text.write_bytes((b" " if length > len(words) else b"\n").join([lines, lines]))
        results[length] = measure(*TRAIN, "-train", text, "-min-count", 10)
        print_result(f"train, lines of {length:,} words", results[length], results[1000])


def train_on_pipe(files: list[Path], min_count: int) -> Measurement:
    source = shlex.join(map(str, ["cat", *files]))
    training = shlex.join([*TRAIN, "-train", "-", "-min-count", str(min_count)])
    return measure("sh", "-c", f"{source} | {training}")


def print_result(label: str, result: Measurement, baseline: Measurement, note: str = "") -> None:
    time, memory = result.seconds / baseline.seconds, result.peak_mb / baseline.peak_mb
    print(f"{label:<34} w2v {result}   {time:5.2f}x time, {memory:.2f}x memory  {note}", flush=True)
