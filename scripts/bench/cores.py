"""What many workers cost, for CBOW at size 300, and the speed on 1, 2, 4 and all of the cores.

The workers take turns on the cores that there are. $LARGE names a second text, $QUESTIONS adds
accuracies, and $ONLY, a regular expression, selects rows by name.
"""

import os
import re
import time
from pathlib import Path
from unittest.mock import patch

from scripts.bench import peers
from scripts.bench.datasets import get_env_paths
from scripts.bench.threads import create_simulation
from w2v.runtime.resources import count_usable_cores
from w2v.training import trainer as trainer_module
from w2v.training.row_cache import HogwildCache
from w2v.training.schedule import select_hot_rows

SIZE, WORKER_COUNTS = 300, (2, 32)


def measure_workers(corpus: Path, worker_count: int, repeatable: bool) -> tuple[float, str]:
    """The processor time of training, and a description of the run."""
    caches: list[HogwildCache] = []

    def record_cache(*arguments: object) -> HogwildCache:
        caches.append(HogwildCache(*arguments))  # type: ignore[arg-type]
        return caches[-1]

    with (
        patch.object(trainer_module, "HogwildCache", record_cache),
        create_simulation(corpus, worker_count, repeatable, size=SIZE) as (trainer, objective),
    ):
        start = time.process_time()
        trainer.run()
        seconds = time.process_time() - start
    schedule, token_count = objective.plan.schedule, trainer.state.token_count
    description = f"chunks of {schedule.chunk_tokens:,}"
    description += f", accuracy {peers.compute_accuracy(objective.model.vectors()):.1f}"
    if caches:
        rates, row_bytes = objective.estimate_access_rates(), objective.weights.matrix.strides[0]
        rows = select_hot_rows(rates, schedule, token_count, row_bytes).rows
        cached = rates[rows].sum() / rates.sum()
        merged = sum(cache.merge_count for cache in caches) / (rates.sum() * token_count)
        description += f"; {len(rows):,} cached rows take {cached:.0%} of the writes"
        description += f", and {1 - cached + merged:.1%} go to shared memory, merges included"
    return seconds, description


def is_selected(name: str) -> bool:
    return bool(re.search(os.environ.get("ONLY", ""), name))


def run(corpus: Path, scratch: Path) -> None:
    for text in (corpus, *get_env_paths("LARGE")):
        for mode, repeatable in (("Hogwild", False), ("repeatable", True)):
            if is_selected(name := f"{text.name}, {mode}"):
                runs = [measure_workers(text, count, repeatable) for count in WORKER_COUNTS]
                for count, (seconds, description) in zip(WORKER_COUNTS, runs, strict=True):
                    cost = f"{seconds:.0f} s of processor time ({seconds / runs[0][0]:.2f}x)"
                    print(f"{name}, {count} workers: {cost}, {description}", flush=True)
        if is_selected(name := f"{text.name}, speed"):
            cores, output = count_usable_cores(), scratch / "vectors.bin"
            counts = sorted({min(count, cores) for count in (1, 2, 4, cores)})
            times = [
                peers.train_w2v(text, output, {"size": SIZE, "threads": count}).seconds
                for count in counts
            ]
            for count, seconds in zip(counts, times, strict=True):
                print(f"{name}, -threads {count}: {seconds:.1f} s ({times[0] / seconds:.2f}x)")
