"""Rebuilds two comparisons of the first word2vec paper, and prints them as Markdown tables.

Each run leaves its model and its time in DIRECTORY and is not repeated, so the runs can be made a
few at a time, with --train. Each uses one thread, which makes it repeatable.
"""

import argparse
import resource
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from math import log2
from pathlib import Path

from scripts.bench.measure import W2V
from scripts.sentence_study import print_table
from w2v import MixSettings, WordVectors, evaluate_analogies, read_completion_questions
from w2v.evaluation.completion import Completion
from w2v.evaluation.completion.choices import mix_models, score_candidates

# The paper's letters: vector size, hidden units, context words, skip-gram's window, vocabulary.
D, H, N, C, V = 100, 100, 8, 10, 30_000
COMMON_FLAGS = f"-size {D} -max-vocab {V} -min-count 1 -iter 1"
TREE = f"train {COMMON_FLAGS} -hs 1 -negative 0 -sample 0"
NETWORK = f"train-lm {COMMON_FLAGS} -tie 0 -dropout 0 -patience 0 -shortlist 100 -classes 100"
ARCHITECTURES = {
    "rnnlm": f"{NETWORK} -model rnn -cell tanh -output",
    "nnlm": f"{NETWORK} -model nnlm -order {N + 1} -hidden {H} -output",
    "cbow": f"{TREE} -cbow 1 -window {N // 2} -fixed-window 1 -save-model",
    "skip-gram": f"{TREE} -cbow 0 -window {C} -save-model",
}
COSTS = {
    "rnnlm": H * H + H * log2(V),
    "nnlm": N * D + N * D * H + H * log2(V),
    "cbow": N * D + D * log2(V),
    "skip-gram": C * (D + D * log2(V)),
}

WIDE_FLAGS = "-window 10 -sample 1e-4"
COMPLETION_MODELS = {
    "4-gram": "train-lm -model ngram -order 4 -output",
    "lsa": "train-lsa -size 300 -binary 1 -output",
    "skip-gram": f"train -cbow 0 -size 320 {WIDE_FLAGS} -save-model",
    # The LSTM starts from these vectors.
    "cbow": f"train -position-weights 1 -size 128 {WIDE_FLAGS} -alpha 0.1 -iter 3 -save-model",
    "lstm": "train-lm -model rnn -vectors cbow -iter 1 -lone 1 -max-vocab 40000"
    " -shortlist 100 -classes 120 -checkpoint lstm.checkpoint -output",
}
MIXES = [["skip-gram", "4-gram"], ["skip-gram", "lstm"], ["skip-gram", "4-gram", "lsa", "lstm"]]
FOLDS = 10

Table = Iterator[Sequence[str]]


class Runs:
    """Each command ends with the flag for its output, which is named after the run."""

    def __init__(self, commands: Mapping[str, str], corpus: Path, directory: Path) -> None:
        self.commands, self.corpus, self.directory = commands, corpus.resolve(), directory
        directory.mkdir(parents=True, exist_ok=True)

    def ensure_model(self, run: str) -> Path:
        if not (path := self.directory / run).exists():
            arguments = self.commands[run].split()
            if "-vectors" in arguments:
                self.ensure_model(arguments[arguments.index("-vectors") + 1])
            command = [*W2V, *arguments, run, "-train", str(self.corpus), "-threads", "1"]
            start = _get_child_cpu_seconds()
            subprocess.run(command, cwd=self.directory, check=True)
            path.with_suffix(".seconds").write_text(f"{_get_child_cpu_seconds() - start:.0f}")
        return path

    def read_seconds(self, run: str) -> str:
        return self.ensure_model(run).with_suffix(".seconds").read_text()


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def generate_analogy_table(runs: Runs, questions: Path) -> Table:
    yield ["Model", "Semantic", "Syntactic", "Total", "Q", "CPU seconds"]
    for run in runs.commands:
        scores = evaluate_analogies(WordVectors.load(runs.ensure_model(run)), questions)
        accuracies = [
            f"{t.accuracy:.1f}" for t in (scores.semantic, scores.syntactic, scores.total)
        ]
        yield [run, *accuracies, f"{round(COSTS[run], -2):,.0f}", runs.read_seconds(run)]


def generate_completion_table(runs: Runs, table: Path, answers: Path | None) -> Table:
    questions = read_completion_questions(table, answers or table)
    scores_by_run = {
        run: score_candidates(runs.ensure_model(run), questions, threads=1)
        for run in runs.commands
        if run != "cbow"
    }
    yield ["Model", "First half", "Second half", "All", "CPU seconds"]
    for run, scores in scores_by_run.items():
        yield [run, *_format_accuracies(mix_models([scores], questions)), runs.read_seconds(run)]
    if "lstm" in scores_by_run:
        undiscounted = score_candidates(
            runs.ensure_model("lstm"), questions, threads=1, discount=False
        )
        yield [
            "lstm, `-discount 0`",
            *_format_accuracies(mix_models([undiscounted], questions)),
            "",
        ]
    for names in filter(set(scores_by_run).issuperset, MIXES):
        for label, folds in [("", None), (f", `-folds {FOLDS}`", FOLDS)]:
            result = mix_models(
                [scores_by_run[run] for run in names], questions, MixSettings(folds=folds)
            )
            yield [" + ".join(names) + label, *_format_accuracies(result), ""]


def _format_accuracies(result: Completion) -> list[str]:
    is_correct = [
        q.answer == choice for q, choice in zip(result.questions, result.choices, strict=True)
    ]
    half = len(is_correct) // 2
    return [
        f"{100 * sum(part) / len(part):.1f}"
        for part in (is_correct[:half], is_correct[half:], is_correct)
    ]


def main() -> None:
    parser = argparse.ArgumentParser("python -m scripts.paper_tables", description=__doc__)
    parser.add_argument("table", choices=["analogies", "completion"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("questions", type=Path)
    parser.add_argument("directory", type=Path, help="where the models are stored")
    parser.add_argument("--answers", type=Path, help="if the completion questions hold none")
    parser.add_argument("--train", nargs="+", metavar="RUN", help="make these runs, and no table")
    parser.add_argument("--without", nargs="+", metavar="RUN", default=[], help="leave these out")
    arguments = parser.parse_args()
    all_commands = ARCHITECTURES if arguments.table == "analogies" else COMPLETION_MODELS
    if not {*arguments.without, *(arguments.train or [])} <= set(all_commands):
        parser.error(f"the runs are {', '.join(all_commands)}")
    commands = {
        run: command for run, command in all_commands.items() if run not in arguments.without
    }
    runs = Runs(commands, arguments.corpus, arguments.directory / arguments.table)
    if arguments.train:
        for run in arguments.train:
            runs.ensure_model(run)
        return
    if all_commands is ARCHITECTURES:
        header, *rows = generate_analogy_table(runs, arguments.questions)
    else:
        header, *rows = generate_completion_table(runs, arguments.questions, arguments.answers)
    print_table(header, rows)


if __name__ == "__main__":
    main()
