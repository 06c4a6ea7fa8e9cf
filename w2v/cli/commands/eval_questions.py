from collections.abc import Iterator
from dataclasses import asdict

import click

from w2v.cli.flags import FILE, debug_flag, declare_command, flag
from w2v.cli.options.corpus import encoding_flag
from w2v.cli.options.evaluation import case_flag
from w2v.cli.options.vectors import format_flag, method_flag, vectors_argument
from w2v.errors import require
from w2v.evaluation.analogies import AnalogyScores, Metrics, evaluate_analogies, read_questions
from w2v.io import check_outputs, write_lines
from w2v.io.table_output import (
    TEXT,
    check_table_output,
    format_json_line,
    get_table_format,
    print_text,
    write_table,
)
from w2v.io.terminal import escape_controls
from w2v.runtime.log import get_logger
from w2v.vectors import Method, WordVectors
from w2v.vectors.formats.opening import list_input_files

CLASSIC_SEMANTIC_SECTION_COUNT = 5
MISTAKE_COLUMNS = dict.fromkeys(["section", "a", "b", "c", "d", "answer"], TEXT)

log = get_logger(__name__)


@declare_command("w2v eval-questions vectors.bin 30000 -questions questions-words.txt")
@vectors_argument
@click.argument("threshold", type=click.IntRange(min=0), default=0)
@flag("questions", type=FILE, default="-", help="Four words a line, under `: section` lines.")
@encoding_flag
@method_flag
@case_flag
@flag("wrong", type=FILE, help="List the wrong answers here: section, A, B, C, D and the answer.")
@format_flag("classic", "json", default="classic")
@debug_flag
def command(
    vectors: str,
    limit: int | None,
    threshold: int,
    questions: str,
    encoding: str | None,
    method: Method,
    case_sensitive: bool,
    wrong: str | None,
    output_format: str,
) -> None:
    """Score vectors on analogies, A is to B as C is to D, as the classic compute-accuracy does.

    THRESHOLD keeps only that many of the first words, which `train` sorts by frequency. Questions
    with an unknown word are skipped, and the last line counts them.
    """
    require(not vectors == questions == "-", "with vectors on standard input, give -questions FILE")
    check_outputs([wrong], inputs=[*list_input_files(vectors), questions])
    check_table_output(wrong)
    sections = read_questions(questions, encoding)
    loaded = WordVectors.load(vectors, min(filter(None, [limit, threshold]), default=None))
    scores = evaluate_analogies(loaded, sections, case_sensitive=case_sensitive, method=method)
    if wrong:
        rows = ((section, *question, answer) for section, question, answer in scores.mistakes)
        has_header = get_table_format(wrong) == "csv"
        write_table(wrong, MISTAKE_COLUMNS, rows, header=has_header)
    if output_format == "json":
        print_text(format_json_line(_build_report(scores)))
    else:
        write_lines("-", _format_classic_report(scores))
    log.info(_format_summary(scores))


def _format_classic_report(scores: AnalogyScores) -> Iterator[str]:
    """Its totals are cumulative, and a section is semantic or syntactic by its position."""
    semantic = syntactic = Metrics()
    for index, (name, metrics) in enumerate(scores.sections):
        if index < CLASSIC_SEMANTIC_SECTION_COUNT:
            semantic += metrics
        else:
            syntactic += metrics
        yield f"{escape_controls(name)}:"
        yield f"ACCURACY TOP1: {metrics.accuracy:.2f} %  ({metrics.right} / {metrics.scored})"
        yield (
            f"Total accuracy: {(semantic + syntactic).accuracy:.2f} %"
            f"   Semantic accuracy: {semantic.accuracy:.2f} %"
            f"   Syntactic accuracy: {syntactic.accuracy:.2f} % "
        )
    total = scores.total
    yield f"Questions seen / total: {total.scored} {total.total}   {total.coverage:.2f} % "


def _build_report(scores: AnalogyScores) -> dict[str, object]:
    return {
        **_convert_metrics(scores.total),
        "candidates": scores.candidates,
        "semantic": _convert_metrics(scores.semantic),
        "syntactic": _convert_metrics(scores.syntactic),
        "sections": [
            {"name": name, **_convert_metrics(metrics)} for name, metrics in scores.sections
        ],
    }


def _convert_metrics(metrics: Metrics) -> dict[str, float]:
    return {
        "accuracy": metrics.accuracy,
        **asdict(metrics),
        "coverage": metrics.coverage,
        "overall_accuracy": metrics.overall_accuracy,
    }


def _format_summary(scores: AnalogyScores) -> str:
    total, candidates = scores.total, f"the first {scores.candidates} words"
    if not total.scored:
        return f"No question can be answered: each has a word that is not among {candidates}"
    return (
        f"Right: {total.right} of {total.scored} answered ({total.accuracy:.2f} %),"
        f" {total.right} of {total.total} overall ({total.overall_accuracy:.2f} %),"
        f" from {candidates}"
    )
