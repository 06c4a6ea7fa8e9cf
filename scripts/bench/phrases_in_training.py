"""`train -phrases` beside `phrases` and then `train`."""

from pathlib import Path

from scripts.bench.measure import W2V, measure

THRESHOLDS = "200,100"


def run(corpus: Path, scratch: Path) -> None:
    joined = scratch / "joined.txt"
    train = [*W2V, "train", "-output", scratch / "vectors.bin", "-binary", 1, "-debug", 0]
    phrases = [*W2V, "phrases", "-threshold", THRESHOLDS, "-output", joined, "-debug", 0]
    runs = {
        "phrases": measure(*phrases, "-train", corpus),
        "train on its output": measure(*train, "-train", joined),
        "train -phrases": measure(*train, "-train", corpus, "-phrases", THRESHOLDS),
    }
    for label, measurement in runs.items():
        print(f"{label:<34} w2v {measurement}")
