"""How the time and memory of each command grow from a tiny input to a usual one and to ten times.

The texts are a thousandth, a tenth and all of the corpus. The vectors are random, and hold the
text's words and synthetic ones. Queries and evaluation sets are the same at every size.
The networks are small, and they and the completion questions take a tenth of each text.
"""

import random
from itertools import chain, count, islice
from pathlib import Path

import numpy as np

from scripts.bench import completion
from scripts.bench.evaluation import make_pairs, make_questions
from scripts.bench.measure import W2V, measure
from scripts.bench.tagger import make_tagged
from w2v import WordVectors, count_words

# The divisor of the corpus size, and the row count of the vectors.
SCALES = {"tiny": (1000, 1_000), "usual": (10, 100_000), "tenfold": (1, 1_000_000)}
SIZE, QUERIES = 100, 1_000
SMALL_FLAGS = "-size 32 -hidden 32 -layers 1 -iter 1 -debug 0"
# Each command line, and the file on its standard input.
JOBS = [
    ("build-vocab -train {0}/text -output {0}/vocab -min-count 1 -debug 0", None),
    ("phrases -train {0}/text -output /dev/null -debug 0", None),
    ("train-sentences -train {0}/text -output /dev/null -binary 1 -iter 1 -debug 0", None),
    ("train-lm -order 3 -train {0}/text -output {0}/lm -debug 0", None),
    ("perplexity {0}/lm {0}/text -debug 0", None),
    ("train-lm -model nnlm -train {0}/part -output /dev/null " + SMALL_FLAGS, None),
    ("train-lm -model rnn -train {0}/part -output {0}/lstm " + SMALL_FLAGS, None),
    ("perplexity -carry 1 {0}/lstm {0}/part -debug 0", None),
    ("train-tagger -train {0}/tagged -output {0}/tagger " + SMALL_FLAGS, None),
    ("tag {0}/tagger {0}/part -output /dev/null -debug 0", None),
    ("eval-tags {0}/tagger {0}/tagged -debug 0", None),
    ("train-lsa -train {0}/text -output /dev/null -binary 1 -size 50 -debug 0", None),
    ("eval-completion {0}/vectors -questions {0}/clozes -debug 0", None),
    ("embed {0}/vectors {0}/text -output /dev/null -format npy -debug 0", None),
    ("distance {0}/vectors", "1-words"),
    ("analogy {0}/vectors", "3-words"),
    ("similarity {0}/vectors", "2-words"),
    ("odd-one-out {0}/vectors", "3-words"),
    ("lengths {0}/vectors", None),
    ("convert {0}/vectors /dev/null", None),
    ("eval-questions {0}/vectors -debug 0", "questions"),
    ("eval-pairs {0}/vectors -", "pairs"),
    ("eval-sts {0}/vectors -", "pairs"),
    ("plot {0}/vectors -output {0}/plot.svg -debug 0", None),
]


def make_inputs(directory: Path, text: bytes, rows: int) -> None:
    directory.mkdir()
    (directory / "text").write_bytes(text)
    all_words = chain(count_words(directory / "text").words[1:], map("made-up{}".format, count()))
    words = list(islice(all_words, rows))
    values = np.random.default_rng(0).random((rows, SIZE), np.float32) - 0.5
    WordVectors(words, values).save(directory / "vectors", binary=True)
    rng, query_words = random.Random(0), list(filter(str.isalpha, words[:1000]))
    for length in (1, 2, 3):
        lines = [" ".join(rng.sample(query_words, length)) for _ in range(QUERIES)]
        (directory / f"{length}-words").write_text("\n".join(lines), "utf-8")
    make_questions(directory / "questions", query_words)
    make_pairs(directory / "pairs", query_words)
    part = text[: len(text) // 10].decode(errors="ignore")
    (directory / "part").write_text(part, "utf-8")
    make_tagged(part.splitlines(), directory / "tagged")
    completion.make_questions(part.splitlines(), query_words, directory / "clozes")


def run(corpus: Path, scratch: Path) -> None:
    text = corpus.read_bytes()
    for name, (divisor, rows) in SCALES.items():
        make_inputs(scratch / name, text[: len(text) // divisor], rows)
    print(f"{'':<24}{''.join(f'{name:>22}' for name in SCALES)}  growth")
    for line, stdin in JOBS:
        results = []
        for directory in (scratch / name for name in SCALES):
            arguments = [part.format(directory) for part in line.split()]
            results.append(measure(*W2V, *arguments, stdin=directory / stdin if stdin else None))
        cells = "".join(f"{result!s:>22}" for result in results)
        growth = results[2].seconds / results[1].seconds
        command = line.partition(" {0}")[0].removesuffix(" -train")
        print(f"{command:<24}{cells}  {growth:5.1f}x", flush=True)
