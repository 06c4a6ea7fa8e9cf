"""Default accuracy beside gensim and `-algorithm classic`. Fails if a target is missed.

$QUESTIONS and $PAIRS score the text. $GRAPHS lists edge lists, and $SHOPS files of sessions.
$ONLY, a regular expression, selects rows by name.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean, stdev

from scripts.bench import peers
from scripts.bench.datasets import Dataset, Scores, generate_datasets
from scripts.bench.peers import Flags
from w2v import WordVectors

# One run of gensim can take most of an hour, so the baselines' scores are cached.
BASELINES_PATH = Path(__file__).with_name("baselines.jsonl")
SEEDS = (1, 2, 3)
MIN_GAIN_OVER_GENSIM, MAX_LOSS_TO_CLASSIC = 2, 1  # on analogies
THREAD_COUNTS, MAX_THREADING_LOSS = (16, 64), 1.5
# A baseline ran once, so a difference within this many of w2v's standard deviations is noise.
NOISE_DEVIATIONS = 2.3

Tool = Callable[[Path, Path, Flags], object]


def train_and_score(tool: Tool, data: Dataset, flags: Flags) -> Scores:
    output = data.text.with_name("vectors.bin")
    tool(data.text, output, {"threads": 2, **flags})
    return data.score(WordVectors.load(output))


def load_baseline(name: str, data: Dataset, flags: Flags) -> Scores:
    """The scores of "gensim" or "classic", which are measured if they are not cached."""
    with data.text.open("rb") as text:
        digest = hashlib.file_digest(text, "sha256").hexdigest()[:12]
    run = {"by": name, "data": data.name, "sha256": digest, "flags": flags}
    for record in map(json.loads, BASELINES_PATH.read_text().splitlines()):
        if record.items() >= run.items():
            return dict(record["scores"])
    if name == "gensim":
        scores = train_and_score(peers.train_gensim, data, flags)
    else:
        scores = train_and_score(peers.train_w2v, data, {**flags, "algorithm": name})
    scores = {metric: round(score, 2) for metric, score in scores.items()}
    with BASELINES_PATH.open("a") as records:
        print(json.dumps(run | {"scores": scores}), file=records)
    return scores


def compare_with_baselines(data: Dataset, flags: Flags) -> Iterator[tuple[str, bool]]:
    """A line for each score, and whether it meets its targets."""
    gensim, classic = load_baseline("gensim", data, flags), load_baseline("classic", data, flags)
    runs = [train_and_score(peers.train_w2v, data, {**flags, "seed": seed}) for seed in SEEDS]
    for metric in filter(gensim.__contains__, runs[0]):
        mean_score, deviation = (
            statistic(run[metric] for run in runs) for statistic in (mean, stdev)
        )
        target = gensim[metric] - NOISE_DEVIATIONS * deviation
        if metric == "analogies":
            target = max(
                gensim[metric] + MIN_GAIN_OVER_GENSIM, classic[metric] - MAX_LOSS_TO_CLASSIC
            )
        baselines = f"gensim {gensim[metric]:4.1f}  classic {classic[metric]:4.1f}"
        yield (
            f"{metric:<15} w2v {mean_score:4.1f} ±{deviation:.1f}  {baselines}",
            mean_score >= target,
        )


def compare_thread_counts(data: Dataset, flags: Flags) -> Iterator[tuple[str, bool]]:
    base_score, *scores = (
        train_and_score(peers.train_w2v, data, {**flags, "repeatable": 1, "threads": threads})[
            "analogies"
        ]
        for threads in (2, *THREAD_COUNTS)
    )
    for threads, score in zip(THREAD_COUNTS, scores, strict=True):
        yield (
            f"-threads {threads}: {score:.1f}, -threads 2: {base_score:.1f}",
            score >= base_score - MAX_THREADING_LOSS,
        )


def run(corpus: Path, scratch: Path) -> None:
    miss_count = 0
    for data in generate_datasets(corpus, scratch):
        rows = {
            f"{data.name}, {name}": (compare_with_baselines, flags)
            for name, flags in data.runs.items()
        }
        if data.name.startswith("70M"):
            rows |= {
                f"{name}, threads": (compare_thread_counts, flags)
                for name, (_, flags) in rows.items()
            }
        for name, (check, flags) in rows.items():
            if re.search(os.environ.get("ONLY", ""), name):
                for line, is_met in check(data, flags):
                    print(f"{name:<34} {line}{'' if is_met else '  MISSED'}", flush=True)
                    miss_count += not is_met
    if miss_count:
        raise AssertionError(f"{miss_count} targets were missed")
