"""Accuracy on more threads than this machine has. Needs $QUESTIONS.

Workers are time-sliced on the cores, so each sees the others' updates as late as it would on a
dedicated core. `-repeatable 1` always runs this way, and here Hogwild's schedule does too.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from scripts.bench.peers import compute_accuracy
from w2v import CorpusSettings, TrainSettings, Word2Vec
from w2v.training.config import resolve_config
from w2v.training.trainer import Trainer
from w2v.word2vec.objective import WordObjective
from w2v.word2vec.presets import apply_overrides

MODELS: dict[str, dict[str, Any]] = {
    "CBOW": {"size": 300},
    "skip-gram": {"size": 300, "cbow": False},
    "CBOW, tree only": {"size": 300, "hs": True, "negative": 0},
    "-preset fast": {"preset": "fast"},
    "-preset best": {"preset": "best"},
}


@contextmanager
def create_simulation(
    corpus: Path, threads: int, repeatable: bool, **overrides: Any
) -> Iterator[tuple[Trainer, WordObjective]]:
    """A trainer with up to `threads` workers, however few cores there are."""
    settings = apply_overrides(TrainSettings(threads=threads, repeatable=True), **overrides)
    config = resolve_config(corpus, replace(settings, threads=None), CorpusSettings())
    with config.corpus.encoded as encoded:
        model = Word2Vec.create(replace(config, settings=settings))
        objective = WordObjective(model, config.corpus)
        schedule = replace(objective.plan.schedule, repeatable=repeatable)
        derived_rows = objective.deferred_words
        trainer = Trainer(
            objective, encoded, settings, derived_rows=derived_rows, schedule=schedule
        )
        yield trainer, objective


def simulate_threads(
    corpus: Path, threads: int, repeatable: bool, **overrides: Any
) -> tuple[int, float]:
    """The workers that were used, and the accuracy."""
    with create_simulation(corpus, threads, repeatable, **overrides) as (trainer, objective):
        trainer.run()
    return objective.plan.schedule.worker_count, compute_accuracy(objective.model.vectors())


def run(corpus: Path, scratch: Path) -> None:
    for name, overrides in MODELS.items():
        for threads in (16, 64):
            workers, repeatable = simulate_threads(corpus, threads, True, **overrides)
            _, hogwild = simulate_threads(corpus, threads, False, **overrides)
            print(
                f"{name:<16} -threads {threads:<2} ({workers:2} used)"
                f"  repeatable {repeatable:.1f}  Hogwild {hogwild:.1f}",
                flush=True,
            )
