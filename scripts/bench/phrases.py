"""Finding and joining phrases beside gensim's Phrases."""

from pathlib import Path

from scripts.bench.measure import W2V, compare, measure, measure_peer

GENSIM = """
import sys
from gensim.models.phrases import Phrases
from gensim.models.word2vec import LineSentence
text = LineSentence(sys.argv[1])
phrases = Phrases(text, min_count=5, threshold=100).freeze()
with open(sys.argv[2], "w", encoding="utf-8") as output:
    output.writelines(" ".join(phrases[line]) + "\\n" for line in text)
"""


def run(corpus: Path, scratch: Path) -> None:
    joined = scratch / "joined.txt"
    command = [*W2V, "phrases", "-train", corpus, "-output", joined, "-debug", 0]
    compare("phrases", measure(*command), "gensim", measure_peer(GENSIM, corpus, joined))
    print(f"{'phrases, two passes':<34} w2v {measure(*command, '-threshold', '200,100')}")
