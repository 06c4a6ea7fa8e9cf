"""Ranks of one thread beside one process, Adagrad beside plain SGD, and a projection.

Accuracy needs $QUESTIONS. Times mean something only while the ranks do not outnumber the cores.
$ONLY, a regular expression, selects jobs by name, as in 'CBOW, sgd, [12] '.
`python -m scripts.bench.distributed` prints the projection alone.
"""

import os
import re
import sys
from pathlib import Path

import numpy as np

from scripts.bench.measure import W2V, Measurement, compare, measure
from scripts.bench.peers import compute_accuracy
from w2v import TrainSettings
from w2v.training.mpi.exchange import count_trainers, plan_rounds
from w2v.training.sampling import compute_keep_probabilities
from w2v.training.weights import pad_to_cache_lines
from w2v.word2vec.plan import CBOW_REUSE

MPIEXEC = Path(sys.executable).with_name("mpiexec")
MODELS = {"CBOW": 1, "skip-gram": 0}
JOBS = [("adagrad", 0), ("adagrad", 2), *(("sgd", 2**k) for k in range(5))]

# The projected job: one epoch, with words that follow Zipf's law, and one rank on each machine.
CORES, VOCABULARY, SIZE, NEGATIVE, SAMPLE = 32, 1_000_000, 300, 5, 1e-3
NETWORKS = {"10 Gbit/s": 1.25e9, "100 Gbit/s": 12.5e9}
# Measured as docs/clusters.md says: words a second, and seconds for each synchronized row.
TRAIN_RATES = {"CBOW": 3.3e6, "skip-gram": 1.25e6}
READ_RATE, PARTITION_RATE = 110e6, 35e6
VALUE_BYTES = 2
EXCHANGE_SECONDS, WORKER_SECONDS = 0.6e-6, 0.7e-6


def train(corpus: Path, output: Path, *flags: object, ranks: int = 0) -> tuple[Measurement, str]:
    launcher = [MPIEXEC, "-n", ranks] if ranks else []
    common_flags = ["-size", 300, "-threads", 1, "-binary", 1, "-distributed", ranks]
    command = [*launcher, *W2V, "train", "-train", corpus, "-output", output, *common_flags, *flags]
    measurement = measure("sh", "-c", '"$@" 2>&1', "sh", *command)
    traffic = re.findall(r"bytes/word=\S+", measurement.output)
    return measurement, " ".join([f"accuracy {compute_accuracy(output):.1f}", *traffic])


def run(corpus: Path, scratch: Path) -> None:
    output, only = scratch / "vectors.bin", os.environ.get("ONLY", "")
    for name, cbow in MODELS.items():
        jobs = {
            label: (optimizer, ranks)
            for optimizer, ranks in JOBS
            if re.search(only, label := f"{name}, {optimizer}, {ranks or 'no'} ranks")
        }
        if jobs:
            single_process, note = train(corpus, output, "-cbow", cbow)
            print(f"{name}, one process: {note}")
        for label, (optimizer, ranks) in jobs.items():
            job, note = train(corpus, output, "-cbow", cbow, "-optimizer", optimizer, ranks=ranks)
            compare(label, job, "one process", single_process, note)
    print_projection()


def count_synced_rows(words: int, machines: int) -> float:
    """In the whole run, by the real sync schedule."""
    counts = np.ceil(words / np.arange(1, VOCABULARY + 1) / np.log(VOCABULARY * 1.78)).astype(int)
    sampled = counts * compute_keep_probabilities(counts, SAMPLE) / words
    noise = counts**0.75 / (counts**0.75).sum() * sampled.sum() * NEGATIVE / CBOW_REUSE
    sync_schedule = plan_rounds(
        np.append(sampled, sampled + noise), words, 1, machines, TrainSettings().rate
    )
    rows_per_round = sum(len(rows) / 2**tier for tier, rows in enumerate(sync_schedule.tiers))
    return rows_per_round * len(sync_schedule.ends) + 2 * VOCABULARY


def estimate_seconds(words: int, machines: int, model: str, bandwidth: float) -> float:
    trainers = count_trainers(words, VOCABULARY, machines)
    training = words / (trainers * CORES * TRAIN_RATES[model])
    if machines == 1:
        return words / READ_RATE + training
    rows = count_synced_rows(words, trainers)
    exchange = rows * (EXCHANGE_SECONDS + 2 * pad_to_cache_lines(SIZE) * VALUE_BYTES / bandwidth)
    reading = words / machines * (1 / READ_RATE + 1 / PARTITION_RATE)
    return reading + max(training, exchange) + rows * WORKER_SECONDS / CORES


def print_projection(words: int = 10**11) -> None:
    print(
        f"Projected for {words:,} words, with {count_synced_rows(words, 8):,.0f} rows synchronized"
    )
    sizes = [step * 10**power for power in range(8, 13) for step in (1, 2, 5)]
    for model in TRAIN_RATES:
        for network, speed in NETWORKS.items():
            minutes = [
                f"{n}: {estimate_seconds(words, n, model, speed) / 60:.0f}" for n in (1, 8, 32)
            ]
            break_even = next(
                w
                for w in sizes
                if estimate_seconds(w, 8, model, speed) < estimate_seconds(w, 1, model, speed)
            )
            print(
                f"{model}, {network}: minutes on {', '.join(minutes)}; 8 beat 1 from {break_even:,}"
            )


if __name__ == "__main__":
    print_projection()
