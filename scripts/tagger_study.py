"""Prints the tables of docs/tagging.md, as means over seeds on one thread.

Usage: python -m scripts.tagger_study {shapes,peer} TRAIN TEST VECTORS [--seeds N]
"""

import argparse
import tempfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from scripts.bench.measure import measure
from scripts.bench.tagger import PEER
from w2v import TaggerSettings, WordVectors, evaluate_tags, train_tagger
from w2v.nn.parameters import count_values
from w2v.tagging.lexicon import Lexicon
from w2v.tagging.tagger import Network

BASE_UNITS = 64  # every shape has about the parameters of one layer of these


def count_recurrent_parameters(settings: TaggerSettings) -> int:
    network = Network(settings, Lexicon(settings.size, None, [], []), tag_count=1)
    return sum(count_values(layer.get_parameters()) for layer in network.stack)


def generate_architectures(size: int) -> Iterator[tuple[str, TaggerSettings, bool]]:
    """Each row's name, its settings, and whether it takes the vectors."""
    base = TaggerSettings(size=size, layers=1, hidden=BASE_UNITS, threads=1)
    target_count = count_recurrent_parameters(base)

    def match_parameter_count(settings: TaggerSettings) -> TaggerSettings:
        def count_excess(units: int) -> int:
            return count_recurrent_parameters(replace(settings, hidden=units)) - target_count

        upper_units = bisect_left(range(8 * BASE_UNITS), 0, lo=2, key=count_excess)
        return replace(
            settings, hidden=min(upper_units - 1, upper_units, key=lambda n: abs(count_excess(n)))
        )

    for cell in ("lstm", "relu"):
        for layers in (1, 2, 3, 4):
            yield (
                f"{cell}, {layers} deep",
                match_parameter_count(replace(base, cell=cell, layers=layers)),
                True,
            )
    yield (
        "lstm, 1 deep, one direction",
        match_parameter_count(replace(base, bidirectional=False)),
        True,
    )
    yield "lstm, 1 deep, frozen vectors", replace(base, freeze=True), True
    yield "lstm, 1 deep, no vectors", base, False


def print_shapes(train: Path, test: Path, vectors: Path, seeds: range) -> None:
    loaded = WordVectors.load(vectors)
    print("| Network | Units | Parameters | Exact F1 | Overlap | Proportional |")
    print("| --- " * 6 + "|")
    for name, settings, takes_vectors in generate_architectures(loaded.size):
        pretrained = loaded if takes_vectors else None
        taggers = (train_tagger(train, settings, vectors=pretrained, seed=seed) for seed in seeds)
        runs = [evaluate_tags(tagger, test, threads=1).total for tagger in taggers]
        print(
            f"| {name} | {settings.hidden} | {count_recurrent_parameters(settings):,}"
            f" | {format_summary([run.exact.f1 for run in runs])}"
            f" | {fmean(run.overlap.f1 for run in runs):.1f}"
            f" | {fmean(run.proportional.f1 for run in runs):.1f} |",
            flush=True,
        )


def print_peer(train: Path, test: Path, vectors: Path, seeds: range) -> None:
    taggers = (train_tagger(train, vectors=vectors, seed=seed, threads=1) for seed in seeds)
    print(
        "w2v",
        format_summary([evaluate_tags(tagger, test, threads=1).f1 for tagger in taggers]),
        flush=True,
    )
    scores = []
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            measure(*PEER, "train", train, vectors, f"{scratch}/model", seed, 1)
            scores.append(
                float(measure(*PEER, "score", f"{scratch}/model", test).output.split()[0])
            )
    print("PyTorch", format_summary(scores))


def format_summary(scores: Sequence[float]) -> str:
    return f"{fmean(scores):.1f} ({min(scores):.1f} to {max(scores):.1f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["shapes", "peer"])
    for name in ("train", "test", "vectors"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    table = print_shapes if arguments.table == "shapes" else print_peer
    table(arguments.train, arguments.test, arguments.vectors, range(1, arguments.seeds + 1))
