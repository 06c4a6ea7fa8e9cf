"""Rebuilds the study of the Siamese CBOW paper, and prints its tables as Markdown.

Each run leaves a vector file in DIRECTORY and is not repeated. So the study can be made a few runs
at a time, with --train.
"""

import argparse
import random
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np

from scripts.bench.measure import W2V
from w2v import SentenceEncoder, Sif, Vocabulary, WordVectors, evaluate_pairs, evaluate_sts
from w2v.evaluation.ratings import RatedPairs, read_sts_sets
from w2v.evaluation.sts import StsScores, compute_wilcoxon_p, count_wins

SIZE = 300
TUNING_YEARS = ("2012", "2013")
SIGNIFICANCE = 1e-4
BASELINE = f"train -size {SIZE} -sample 1e-5"
PAPER = "-scale 1 -negative 2 -batch 100 -adagrad 0 -near-negatives 0 -iter 1"

# Each run's command. The random vectors have none.
MODELS = {
    "cbow": f"{BASELINE} -cbow 1",
    "skip-gram": f"{BASELINE} -cbow 0",
    "fastsent": "train-sentences -model fastsent -iter 5",
    "siamese": "train-sentences",
    "siamese-from-skip-gram": "train-sentences -init skip-gram.bin",
    "siamese-as-in-paper": f"train-sentences {PAPER}",
    "siamese-on-shuffled": "train-sentences",
    "random": "",
}
VARIED_FLAGS = {"iter": [1, 3], "negative": [2, 5, 20], "size": [50, 100, 600]}
STABILITY = {
    f"{flag}-{value}": f"train-sentences -iter 3 -{flag} {value}"
    for flag, values in VARIED_FLAGS.items()
    for value in values
}
RUNS = MODELS | STABILITY


@dataclass(frozen=True)
class Result:
    mean: StsScores
    sif: StsScores
    fitted_sif: StsScores
    words: float

    def get_cells(self) -> list[float]:
        held_out = [s.pearson for s in self.mean.sets if not s.name.startswith(TUNING_YEARS)]
        return [
            self.mean.pearson,
            fmean(held_out or [np.nan]),
            self.mean.spearman,
            self.sif.pearson,
            self.fitted_sif.pearson,
            self.words,
        ]


class Study:
    def __init__(self, corpus: Path, directory: Path) -> None:
        self.corpus, self.directory = corpus.resolve(), directory
        directory.mkdir(parents=True, exist_ok=True)
        if not (directory / "vocab.txt").exists():
            self._run_w2v("build-vocab", "-train", self.corpus, "-output", "vocab.txt")
        self.vocabulary = Vocabulary.load(directory / "vocab.txt")

    def get_vectors_path(self, run: str) -> Path:
        return self.directory / f"{run}.bin"

    def train(self, run: str) -> None:
        if self.get_vectors_path(run).exists():
            return
        if run == "random":
            rows = np.random.default_rng(1).standard_normal(
                (len(self.vocabulary), SIZE), np.float32
            )
            WordVectors(self.vocabulary.words, rows).save(self.get_vectors_path(run), binary=True)
            return
        if run == "siamese-from-skip-gram":
            self.train("skip-gram")
        text = self._write_shuffled_corpus() if run == "siamese-on-shuffled" else self.corpus
        self._run_w2v(
            *RUNS[run].split(),
            "-train",
            text,
            "-output",
            self.get_vectors_path(run).name,
            "-binary",
            1,
        )

    def score(self, run: str, sets: Sequence[RatedPairs], word_pairs: Path) -> Result:
        vectors = WordVectors.load(self.get_vectors_path(run))
        sif = SentenceEncoder(vectors, Sif.from_counts(vectors, self.vocabulary))
        return Result(
            evaluate_sts(vectors, sets),
            evaluate_sts(sif, sets),
            evaluate_sts(sif, sets, fit_each=True),
            evaluate_pairs(vectors, word_pairs).spearman,
        )

    def _write_shuffled_corpus(self) -> Path:
        lines = [line + b"\n" for line in self.corpus.read_bytes().splitlines() if line]
        random.Random(1).shuffle(lines)
        (path := self.directory.resolve() / "shuffled.txt").write_bytes(b"".join(lines))
        return path

    def _run_w2v(self, *arguments: object) -> None:
        subprocess.run([*W2V, *map(str, arguments)], cwd=self.directory, check=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        texts = (cell if isinstance(cell, str) else f"{cell:.3f}" for cell in row)
        print("|", " | ".join(texts), "|")
    print()


def print_sets(results: dict[str, Result]) -> None:
    columns = {run: results[run].mean for run in ("cbow", "skip-gram", "fastsent", "siamese")}
    columns["random, SIF fitted"] = results["random"].fitted_sif
    by_set = zip(*(scores.sets for scores in columns.values()), strict=True)
    print_table(["Set", *columns], ([sets[0].name, *(s.pearson for s in sets)] for sets in by_set))


def print_wins(results: dict[str, Result]) -> None:
    siamese = results["siamese"].mean
    baselines = [results[run].mean for run in ("cbow", "skip-gram")]
    wins = count_wins([siamese, *baselines])[0]
    significant_count = sum(
        all(compute_wilcoxon_p(scores, other.sets[k]) < SIGNIFICANCE for other in baselines)
        for k, scores in enumerate(siamese.sets)
    )
    print(f"Of {len(siamese.sets)} sets, siamese beats both averaged baselines on {wins}.")
    print(f"Its cosines differ from both (Wilcoxon, p < {SIGNIFICANCE:g}) on {significant_count}.")
    for run in ("fastsent", "skip-gram", "random"):
        plain, sif = (
            count_wins([siamese, baseline])[0]
            for baseline in (results[run].mean, results[run].fitted_sif)
        )
        print(f"It beats {run} on {plain}, and {run} with fitted SIF on {sif}.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.sentence_study", description=__doc__)
    parser.add_argument("corpus", type=Path, help="plain text, one sentence a line")
    parser.add_argument("sts", type=Path, help="a directory of SemEval sets, by year")
    parser.add_argument("pairs", type=Path, help="rated word pairs, such as MEN")
    parser.add_argument("directory", type=Path, help="where the vectors are stored")
    parser.add_argument("--train", nargs="+", choices=RUNS, help="make these runs, and no tables")
    arguments = parser.parse_args()
    sets = read_sts_sets(arguments.sts)
    study = Study(arguments.corpus, arguments.directory)
    for run in arguments.train or RUNS:
        study.train(run)
    if arguments.train:
        return

    results = {run: study.score(run, sets, arguments.pairs) for run in RUNS}
    header = ["Run", "Mean", "Mean, held out", "Mean, Spearman", "SIF", "SIF fitted", "Word pairs"]
    for runs in (MODELS, STABILITY):
        print_table(header, ([run, *results[run].get_cells()] for run in runs))
    print_sets(results)
    print_wins(results)


if __name__ == "__main__":
    main()
