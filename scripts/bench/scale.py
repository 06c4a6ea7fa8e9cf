"""A billion words and 20 million items: one epoch at `-size 100`, then save, open and query.

The words are copies of $LARGE, or else of the corpus. $FRACTION scales both jobs. At full size
they need 20 GB of memory, and 30 GB in the temporary directory.
"""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scripts.bench.datasets import get_env_paths
from scripts.bench.measure import W2V, measure, measure_python
from w2v.corpus import EncodedCorpus, encode_corpus
from w2v.corpus.string_pool import find_word_offsets, select_words, write_words
from w2v.corpus.tokens import MARK_COUNT
from w2v.training.weights import compute_row_stride

WORD_COUNT, ITEM_COUNT, SIZE = 10**9, 20 * 10**6, 100
# Each session has this many items that together cover the catalogue, and this many popular ones.
COVERING_ITEMS, POPULAR_ITEMS = 2, 8
SESSIONS_PER_BLOCK = 10**5
TRAIN_PROGRAM = """
import sys, time
from w2v.cli import main
sys.stderr = sys.stdout
try:
    main()
finally:
    print(time.process_time())
"""


def fit_heaps_exponent(encoded: EncodedCorpus) -> float:
    """The exponent of Heaps' law, from the growth of the vocabulary after a tenth of the text."""
    block_ids = encoded.length // 100 + 1
    # Ids are given in order of first appearance.
    distinct_counts = np.maximum.accumulate([ids.max() for ids in encoded.read_blocks(block_ids)])
    lengths = np.arange(1, len(distinct_counts) + 1)
    return float(np.polyfit(np.log(lengths[9:]), np.log(distinct_counts[9:]), 1)[0])


def estimate_novelty(encoded: EncodedCorpus) -> NDArray[np.float64]:
    """For each word, the probability that another text of this length lacks it.

    That is measured for each power of 2 in count, between the two halves of the text.
    """
    blocks = encoded.read_blocks(encoded.length // 2)
    last_id, counts = next(blocks).max(), np.bincount(next(blocks))
    _, classes = np.frexp(counts)
    new_counts = np.bincount(classes[last_id + 1 :], minlength=64)
    fractions = new_counts / np.bincount(classes, minlength=64).clip(1)
    return np.where(
        np.arange(len(encoded.counts)) < MARK_COUNT, 0, fractions[np.frexp(encoded.counts)[1]]
    )


def write_text(source: Path, path: Path, word_count: int) -> None:
    """Write copies of `source`, in which enough rare words get new names to follow Heaps' law.

    The probability that k other texts lack a word falls as a power of k + 1. A word that gets no
    new name has its name from a random earlier copy.
    """
    generator = np.random.default_rng(0)
    with encode_corpus(source) as encoded, path.open("wb") as file:
        exponent, counts = fit_heaps_exponent(encoded), encoded.counts
        novelty = estimate_novelty(encoded)
        pool, name_count = encoded.word_counts.string_pool, len(counts)
        names = np.empty((-(-word_count // encoded.length), len(counts)), np.uint32)
        names[0] = words = np.arange(len(counts))
        for copy in range(1, len(names)):
            weights = novelty ** np.log2(copy + 1)
            weights *= (len(counts) * (copy + 1) ** exponent - name_count) / weights.sum()
            renamed = np.flatnonzero(generator.random(len(counts)) < weights)
            names[copy] = names[generator.integers(copy, size=len(counts)), words]
            names[copy, renamed] = np.arange(name_count, name_count := name_count + len(renamed))
            new_words = select_words(encoded.word_counts.string_pool, renamed)
            pool += new_words.replace(b" ", b"~%d " % copy)
        starts, text = find_word_offsets(pool), memoryview(bytearray(1 << 22))
        for copy, copy_names in enumerate(names):
            remaining = word_count - copy * encoded.length
            for block in encoded.read_blocks():
                ids = copy_names.take(block[:remaining])
                remaining -= len(ids)
                while len(ids):
                    id_count, byte_count = write_words(ids, pool, starts, text, MARK_COUNT)
                    file.write(text[:byte_count])
                    ids = ids[id_count:]
    print(f"Heaps' exponent is {exponent:.2f}, which gives up to {name_count:,} distinct words")


def write_sessions(path: Path, item_count: int) -> None:
    """Write sessions in which every item occurs, with counts that follow Zipf's law."""
    generator, digits = np.random.default_rng(0), np.array([b"%04d" % n for n in range(10**4)])
    items = generator.permutation(item_count).reshape(-1, COVERING_ITEMS)
    with path.open("wb") as file:
        for covering in np.array_split(items, len(items) // SESSIONS_PER_BLOCK + 1):
            popular = item_count ** generator.random((len(covering), POPULAR_ITEMS)) - 1
            sessions = generator.permuted(np.hstack([covering, popular.astype(int)]), axis=1)
            cells: NDArray[np.void] = np.full(sessions.shape, b" ", "S3, S4, S4, S1")
            cells["f0"], cells["f3"][:, -1] = b"sku", b"\n"
            cells["f1"], cells["f2"] = digits[sessions // 10**4], digits[sessions % 10**4]
            file.write(cells.tobytes())


def measure_job(name: str, text: Path, scratch: Path, *flags: object) -> float:
    """Train, save, open and query. Returns the seconds of training for each word."""
    model = scratch / "model.w2v"
    flags = "-train", text, "-save-model", model, "-size", SIZE, "-iter", 1, *flags
    training = measure_python(TRAIN_PROGRAM, "train", *flags)
    row_count, word_count = map(int, re.findall(r"(?:size|file): (\d+)", training.output))
    weights_mb = 2 * row_count * compute_row_stride(SIZE, 0) * 4 / 1e6
    print(
        f"{name}: {word_count:,} words, {row_count:,} in the vocabulary\n"
        f"  train and save {training}, {training.peak_mb / weights_mb:.2f} times the weights,"
        f" {training.seconds / word_count * 1e9:.0f} ns a word"
        f" ({float(training.output.split()[-1]) / word_count * 1e9:.0f} of processor time)"
    )
    with text.open() as file:
        word = max(words := file.read(10**5).split(), key=words[:1000].count)
    print(f"  open and query {measure(*W2V, 'distance', model, word)}", flush=True)
    model.unlink()
    return training.seconds / word_count


def run(corpus: Path, scratch: Path) -> None:
    source, *_ = *get_env_paths("LARGE"), corpus
    fraction, text = float(os.environ.get("FRACTION", "1")), scratch / "text.txt"
    write_text(source, text, int(WORD_COUNT * fraction))
    baseline = measure_job("The source", source, scratch)
    print(f"  {measure_job('Text', text, scratch) / baseline:.2f} times the source's time a word")
    write_sessions(text, int(ITEM_COUNT * fraction / COVERING_ITEMS) * COVERING_ITEMS)
    measure_job("Items", text, scratch, "-min-count", 1)
