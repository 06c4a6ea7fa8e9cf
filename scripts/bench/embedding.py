"""embed to .npy beside gensim's get_mean_vector in a loop, on the corpus cut into sentences."""

from itertools import islice
from pathlib import Path

import numpy as np

from scripts.bench.evaluation import train
from scripts.bench.measure import W2V, compare, measure
from scripts.bench.vectors import measure_gensim

SENTENCES, WORDS_PER_SENTENCE = 400_000, 20

MEANS = """
import numpy
with open(sys.argv[2], encoding="utf-8") as lines:
    rows = [vectors.get_mean_vector(line.split(), pre_normalize=False) for line in lines]
numpy.save(sys.argv[3], numpy.array(rows))
"""


def make_sentences(corpus: Path, path: Path) -> Path:
    with corpus.open(encoding="utf-8") as lines, path.open("w", encoding="utf-8") as output:
        words = (word for line in lines for word in line.split())
        sentences = iter(lambda: " ".join(islice(words, WORDS_PER_SENTENCE)), "")
        output.writelines(f"{sentence}\n" for sentence in islice(sentences, SENTENCES))
    return path


def embed(vectors: Path, text: Path) -> None:
    w2v_path, peer_path = text.with_name("w2v.npy"), text.with_name("peer.npy")
    w2v_run = measure(*W2V, "embed", vectors, text, "-output", w2v_path, "-debug", 0)
    peer_run = measure_gensim(MEANS, vectors, text, peer_path)
    rows = np.load(w2v_path)
    note = f"largest difference {np.abs(rows - np.load(peer_path)).max():.1g}"
    compare(f"embed {len(rows):,} sentences", w2v_run, "gensim", peer_run, note)


def run(corpus: Path, scratch: Path) -> None:
    embed(train(corpus, scratch), make_sentences(corpus, scratch / "sentences.txt"))
