"""train-sentences beside gensim's CBOW, whose vectors one would otherwise average.

gensim has neither Siamese CBOW nor FastSent. All runs use the same text and epoch count.
"""

from pathlib import Path

from scripts.bench.embedding import make_sentences
from scripts.bench.measure import W2V, compare, measure, measure_peer
from w2v.runtime.resources import count_usable_cores

SIZE, EPOCHS = 300, 5

GENSIM = f"""
import sys
from gensim.models import Word2Vec
text, output, threads = sys.argv[1:]
model = Word2Vec(corpus_file=text, vector_size={SIZE}, epochs={EPOCHS}, workers=int(threads))
model.wv.save_word2vec_format(output, binary=True)
"""


def run(corpus: Path, scratch: Path) -> None:
    text, output = make_sentences(corpus, scratch / "sentences.txt"), scratch / "sentences.bin"
    peer_run = measure_peer(GENSIM, text, output, count_usable_cores())
    flags = ["-train", text, "-output", output, "-binary", 1, "-size", SIZE, "-iter", EPOCHS]
    for model in ("siamese", "fastsent"):
        w2v_run = measure(*W2V, "train-sentences", "-model", model, *flags, "-debug", 0)
        compare(f"train-sentences -model {model}", w2v_run, "gensim CBOW", peer_run)
