"""Runs the manual's examples on small fixtures of the input files that they name."""

import gzip
import lzma
import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import w2v

ROOT = Path(__file__).parents[2]
SAMPLE_LINES = 300
TEXTS = """corpus.txt text8 new.txt old.txt novels.txt test.txt candidates.txt
    sentences.txt texts.txt queries.txt library.txt sessions.txt shards/a.txt"""
VECTORS = (
    "vectors.bin published.bin cbow.bin skip-gram.bin siamese.bin 1990s.bin 2020s.bin items.bin"
    " english.bin italian.bin"
)
LANGUAGE_MODELS = "corpus.lm novels.lm news.lm books.arpa.gz other.arpa.gz"
PRODUCTS = ["teapot", "kettle", "tea-250g", "cup"]
CLOZE_QUESTION = "the city of _____ displays carpets,paris,rome,cat,dog,king"
# A fence, with the comment that may stand on the line above it.
FENCE = re.compile(r"^(?:<!-- (.*) -->\n)?```(sh|python)\n((?s:.*?))^```", re.MULTILINE)


def extract_examples(page):
    """The language and code of each block that has no comment `not run: REASON` above it."""
    fences = FENCE.findall((ROOT / page).read_text("utf-8"))
    return [
        (language, code)
        for comment, language, code in fences
        if not comment.startswith("not run: ")
    ]


def create_sample_text():
    """The start of the sample corpus, and every word of the examples often enough to be kept."""
    lines = (ROOT / "data/synthetic-corpus.txt").read_text().splitlines()[:SAMPLE_LINES]
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    code = " ".join(code for page in pages for _, code in extract_examples(page))
    words = sorted(set(re.findall("[a-z]+", f"{code} cat dog horse".lower())))
    return [*lines, *[" ".join(words[start : start + 9]) for start in range(0, len(words), 9)] * 5]


def create_tables(lines):
    words = sorted(set(" ".join(lines[:20]).split()))
    word_pairs = [f"{a}\t{b}" for a, b in pairwise(words)]
    pairs = [f"{a}\t{b}" for a, b in pairwise(lines[:20])]
    tagged = [
        (word, "B-TARGET" if len(word) > 6 else "O")
        for line in lines[:30]
        for word in [*line.split(), ""]
    ]
    return {
        "words.txt list.txt": ["cat", "dog"],
        "pairs.txt": ["cat dog"],
        "en-it.txt": [f"{word} {word}" for word in words],
        # Unlike the training text, so that a network soon stops improving on it.
        "held-out.txt": [" ".join(reversed(line.split())) for line in lines[:20]],
        "questions-words.txt": [": family", "man king woman queen", "france paris italy rome"],
        "wordsim353.tsv men.txt": [f"{pair}\t{len(pair)}" for pair in word_pairs],
        "SimLex-999.txt": [f"{pair}\tN\t{len(pair)}" for pair in word_pairs],
        "pairs.tsv sts/2014/STS.input.a.txt sts/2015/STS.input.b.txt": pairs,
        "sts/2014/STS.gs.a.txt sts/2015/STS.gs.b.txt": [str(len(pair)) for pair in pairs],
        "questions.csv cloze.csv": [
            "id,question,a),b),c),d),e)",
            *[f"{n},{CLOZE_QUESTION}" for n in range(10)],
        ],
        "answers.csv": ["id,answer", *[f"{n},{'abcde'[n % 5]}" for n in range(10)]],
        "reviews.tsv train.tsv test.tsv": [
            f"{word}\t{tag}" if word else "" for word, tag in tagged
        ],
        "eng.train eng.testa": [f"{word} NN {tag} O" if word else "" for word, tag in tagged],
        "purchases.csv": [
            "customer,time,product",
            *[f"c{n % 40},{n:03},{PRODUCTS[n % 7 % 4]}" for n in range(300)],
        ],
        "tickets.csv": [
            "id,text,team",
            *[f"T-{n},{line},{'ab'[n % 2]}" for n, line in enumerate(lines[:30])],
        ],
        "in-stock.txt": PRODUCTS,
        "edges.txt": [f"{node} {(node + step) % 30}" for node in range(30) for step in (1, 2)],
        "rated-pairs.tsv": [f"{pair}\t{len(pair)}" for pair in pairs],
    }


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    directory, lines = tmp_path_factory.mktemp("reader"), create_sample_text()
    for names, rows in {TEXTS: lines, **create_tables(lines)}.items():
        for name in names.split():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text("".join(f"{row}\n" for row in rows))
    corpus = directory / "corpus.txt"
    (directory / "dump.xz").write_bytes(lzma.compress(corpus.read_bytes()))
    (directory / "shards/b.gz").write_bytes(gzip.compress(corpus.read_bytes()))
    w2v.count_words(corpus).save(directory / "vocab.txt")
    vectors, ngrams = w2v.train(corpus, size=16, seed=1), w2v.train_ngram(corpus)
    for name in VECTORS.split():
        vectors.save(directory / name, binary=True)
    for name in ("glove.txt", "glove.txt.gz"):
        vectors.save(directory / name, header=False)
    for name in LANGUAGE_MODELS.split():
        ngrams.save(directory / name)
    w2v.train_model(corpus, size=16, cbow=False).save(directory / "skip-gram.w2v")
    shop = w2v.train_model(corpus, preset="items", size=16, iter=1, holdout=1)
    for name in ("shop.w2v", "trial.w2v"):
        shop.save(directory / name)
    shutil.copytree(ROOT / "data", directory / "data")
    return directory


@pytest.fixture
def run_examples(example_files, tmp_path):
    """Run a page's examples in order, in `tmp_path`."""
    shutil.copytree(example_files, tmp_path, dirs_exist_ok=True)
    (program := tmp_path / ".bin/w2v").parent.mkdir()
    program.write_text(f"#!{sys.executable}\nfrom w2v.cli import main\nmain()\n")
    program.chmod(0o755)
    path = [program.parent, Path(sys.executable).parent, os.environ["PATH"]]
    environment = {**os.environ, "PATH": ":".join(map(str, path)), "PYTHONPATH": str(ROOT)}
    environment["PYTHONWARNINGS"] = "error"
    runners = {"sh": ["bash", "-euxo", "pipefail", "-c"], "python": [sys.executable, "-c"]}

    def run(page):
        for language, code in extract_examples(page):
            command = [*runners[language], code]
            subprocess.run(command, input=b"", cwd=tmp_path, env=environment, check=True)

    return run
