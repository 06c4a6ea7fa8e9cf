"""Trains a grid of sizes and corpus fractions, as in Mikolov et al. 2013, and plots accuracy
against time for w2v, gensim and fastText. Run nothing else meanwhile.

Usage: QUESTIONS=questions-words.txt python -m scripts.accuracy_grid CORPUS DIRECTORY
"""

import argparse
import json
import math
import os
from collections.abc import Callable, Iterator
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from scripts.bench import peers
from scripts.bench.measure import Measurement
from scripts.bench.peers import Flags
from scripts.bench.subwords import DEFAULTS as FASTTEXT_DEFAULTS

Tool = Callable[[Path, Path, Flags], Measurement]

GRID: dict[str, tuple[Tool, Flags]] = {
    "w2v CBOW": (peers.train_w2v, {}),
    "gensim CBOW": (peers.train_gensim, {}),
    "w2v CBOW with subwords": (peers.train_w2v, FASTTEXT_DEFAULTS),
    "fastText CBOW": (peers.train_fasttext, FASTTEXT_DEFAULTS),
}


class Point(NamedTuple):
    series: str
    size: int
    fraction: float
    seconds: float
    accuracy: float


def write_corpus_prefix(corpus: Path, fraction: float, directory: Path) -> Path:
    if fraction == 1:
        return corpus
    prefix = directory / "prefix.txt"
    with corpus.open("rb") as text:
        prefix.write_bytes(text.read(int(fraction * corpus.stat().st_size)).rpartition(b" ")[0])
    return prefix


def estimate_seconds(series: str, size: int, fraction: float, saved_points: list[Point]) -> float:
    """Extrapolate from the largest fraction that this series has run at this size."""
    series_points = [point for point in saved_points if point[:2] == (series, size)]
    return (
        max(series_points).seconds * fraction / max(series_points).fraction if series_points else 0
    )


def measure_points(
    corpus: Path,
    directory: Path,
    sizes: list[int],
    fractions: list[float],
    max_seconds: float,
    saved_points: list[Point],
) -> Iterator[Point]:
    """Yield the points that are not in `saved_points`."""
    output, saved_keys = directory / "vectors.bin", {point[:3] for point in saved_points}
    runs = [(n, size, fraction, *GRID[n]) for n, size, fraction in product(GRID, sizes, fractions)]
    for name in ("fast", "best"):
        runs.append((f"w2v -preset {name}", 0, 1.0, peers.train_w2v, {"preset": name}))
    for series, size, fraction, tool, flags in runs:
        is_new = (series, size, fraction) not in saved_keys
        if is_new and estimate_seconds(series, size, fraction, saved_points) <= max_seconds:
            text = write_corpus_prefix(corpus, fraction, directory)
            seconds = tool(text, output, {**flags, "size": size} if size else flags).seconds
            yield Point(series, size, fraction, seconds, peers.compute_accuracy(output))


def plot_points(points: list[Point], image_path: Path) -> None:
    figure = Figure(figsize=(8, 4.8), layout="constrained")
    axes, colours = figure.subplots(), dict(zip(GRID, ["C0", "C1", "C2", "C3"], strict=True))
    for (series, size), group in groupby(sorted(points), key=lambda point: point[:2]):
        _, _, fractions, seconds, accuracies = zip(*group, strict=True)
        if series in GRID:
            style = "o-" if series.startswith("w2v") else "s--"
            label = None if series in axes.get_legend_handles_labels()[1] else series
            axes.plot(seconds, accuracies, style, color=colours[series], label=label, markersize=4)
        else:
            axes.plot(seconds, accuracies, "*", color="black", markersize=11)
        annotation = f"{size}d" if size else series
        if fractions[-1] < 1:
            annotation += f", {fractions[-1]:.0%} of the text"
        offset, alignment = ((5, -3), "left") if size else ((-8, 4), "right")
        end = (seconds[-1], accuracies[-1])
        axes.annotate(annotation, end, offset, textcoords="offset points", ha=alignment, fontsize=9)
    axes.set(xscale="log", xlabel="Seconds, whole process", ylabel="Analogy accuracy, %")
    axes.set_title("Along each line the fraction of the corpus grows")
    axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.margins(0.22, 0.08)
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    figure.savefig(image_path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("directory", type=Path, help="stores the results, so a run can resume")
    parser.add_argument("--sizes", type=int, nargs="+", default=[50, 100, 300, 600])
    parser.add_argument("--fractions", type=float, nargs="+", default=[0.125, 0.25, 0.5, 1])
    parser.add_argument("--max-seconds", type=float, default=math.inf, help="skips longer runs")
    arguments = parser.parse_args()
    if "QUESTIONS" not in os.environ:
        parser.error("set QUESTIONS to a file of analogy questions")

    arguments.directory.mkdir(parents=True, exist_ok=True)
    results = arguments.directory / "grid.jsonl"
    results.touch()
    points = [Point(*json.loads(line)) for line in results.read_text().splitlines()]
    for point in measure_points(
        arguments.corpus,
        arguments.directory,
        arguments.sizes,
        arguments.fractions,
        arguments.max_seconds,
        points,
    ):
        points.append(point)
        with results.open("a") as results_file:
            print(json.dumps(point), file=results_file)

    print("| Model | Size | Fraction | Seconds | Accuracy |\n| --- | --- | --- | --- | --- |")
    for series, size, fraction, seconds, accuracy in sorted(points):
        print(f"| {series} | {size or ''} | {fraction:.0%} | {seconds:.1f} | {accuracy:.1f} |")
    plot_points(points, arguments.directory / "accuracy-and-time.png")


if __name__ == "__main__":
    main()
