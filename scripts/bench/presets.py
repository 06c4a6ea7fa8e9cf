"""The presets' time and accuracy, on the corpus and on $LARGE. Needs $QUESTIONS and $PAIRS."""

from itertools import product
from pathlib import Path

from scripts.bench import peers
from scripts.bench.datasets import get_env_paths, score_text_vectors
from w2v import WordVectors


def run(corpus: Path, scratch: Path) -> None:
    output = scratch / "vectors.bin"
    for text, preset in product([corpus, *get_env_paths("LARGE")], ("fast", "best")):
        measurement = peers.train_w2v(text, output, {"preset": preset})
        scores = score_text_vectors(WordVectors.load(output))
        note = ", ".join(f"{name} {score:.1f}" for name, score in scores.items())
        print(f"{f'{preset}, {text.name}':<34} w2v {measurement}   {note}", flush=True)
