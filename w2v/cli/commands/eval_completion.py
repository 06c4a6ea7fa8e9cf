from string import ascii_lowercase as LETTERS

import click

from w2v.cli.flags import FILE, SWITCH, add_setting_flags, debug_flag, declare_command, flag
from w2v.cli.options.corpus import encoding_flag, threads_flag
from w2v.cli.options.vectors import text_or_json_flag
from w2v.cli.unused_options import warn_unused_options
from w2v.errors import escape_unprintable
from w2v.evaluation.completion import (
    Completion,
    MixSettings,
    evaluate_completion,
    read_completion_questions,
)
from w2v.evaluation.completion.questions import Columns
from w2v.io.table_output import TEXT, format_json_line, print_text, write_table
from w2v.runtime.log import get_logger

CHOICE_COLUMNS = dict.fromkeys(["id", "letter", "word"], TEXT)

log = get_logger(__name__)


@declare_command(
    "w2v eval-completion novels.lm -questions questions.csv\n"
    "w2v eval-completion lstm.lm skip-gram.w2v -questions questions.csv -answers answers.csv"
)
@click.argument("models", metavar="MODEL...", type=FILE, nargs=-1, required=True)
@flag(
    "questions",
    type=FILE,
    metavar="FILE",
    required=True,
    help="A table whose rows have an id, a sentence with ___ for the blank, and the candidates.",
)
@flag(
    "answers",
    type=FILE,
    metavar="FILE",
    help="A table of ids and answers: letters, numbers or words."
    " Without it, the choices are printed.",
)
@flag(
    "columns",
    type=(int, int, int),
    metavar="SENTENCE FIRST LAST",
    help="The columns of the sentence and of its first and last candidates, from 1.",
)
@encoding_flag
@flag(
    "discount",
    type=SWITCH,
    default=1,
    help="1 divides a neural model's probability of a sentence by the candidate's frequency.",
)
@add_setting_flags(MixSettings)
@text_or_json_flag
@threads_flag
@debug_flag
def command(
    models: tuple[str, ...],
    questions: str,
    answers: str | None,
    columns: Columns | None,
    encoding: str | None,
    discount: bool,
    weights: tuple[float, ...] | None,
    folds: int | None,
    output_format: str,
    threads: int,
) -> None:
    """Choose the word for each sentence's blank, with one model or a mix of several.

    A MODEL is a language model, a skip-gram model from `train -cbow 0 -save-model`, or any vectors.
    """
    settings = MixSettings(weights, folds)
    loaded = read_completion_questions(questions, answers, columns, encoding)
    result = evaluate_completion(models, loaded, settings, threads, discount=discount)
    warn_unused_options(methods=[model.method for model in result.opinions])
    if output_format == "json":
        print_text(format_json_line(_build_report(result)))
    elif answers is not None:
        _print_accuracy(result)
    else:
        write_table("-", CHOICE_COLUMNS, _list_choices(result), header=False)
        if result.accuracy is not None:
            log.info("By the answers in the same file: %s", _format_accuracy(result))


def _list_choices(result: Completion) -> list[tuple[str, str, str]]:
    pairs = zip(result.questions, result.choices, strict=True)
    return [(question.id, LETTERS[i], question.candidates[i]) for question, i in pairs]


def _format_accuracy(result: Completion) -> str:
    return f"{result.accuracy:.2f} %  ({result.right} / {len(result.questions)})"


def _print_accuracy(result: Completion) -> None:
    if len(result.opinions) > 1:
        models = zip(result.opinions, result.weights, result.evaluate_each_model(), strict=True)
        for model, weight, own_result in models:
            name = escape_unprintable(model.name)
            click.echo(f"{name}: {_format_accuracy(own_result)}, weight {weight:.2f}")
    click.echo(f"Accuracy: {_format_accuracy(result)}")


def _build_report(result: Completion) -> dict[str, object]:
    models = zip(result.opinions, result.weights, result.evaluate_each_model(), strict=True)
    return {
        "accuracy": result.accuracy,
        "right": result.right,
        "total": len(result.questions),
        "models": [
            {"name": model.name, "method": model.method, "unknown": model.unknown}
            | {"weight": weight, "accuracy": own_result.accuracy}
            for model, weight, own_result in models
        ],
        "choices": [dict(zip(CHOICE_COLUMNS, row, strict=True)) for row in _list_choices(result)],
    }
