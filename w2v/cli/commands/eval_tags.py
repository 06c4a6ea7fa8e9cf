from typing import Any

import click

from w2v.cli.flags import FILE, check_standard_input, debug_flag, declare_command
from w2v.cli.options.corpus import columns_flag, encoding_flag, threads_flag
from w2v.cli.options.vectors import text_or_json_flag
from w2v.errors import escape_unprintable
from w2v.evaluation.spans import MEASURES, LabelScores, SpanScores, evaluate_tags
from w2v.io.table_output import format_json_line, print_text
from w2v.tagging.conll import Columns
from w2v.tagging.tagger import Tagger


@declare_command("w2v eval-tags reviews.tagger test.tsv")
@click.argument("model", type=FILE)
@click.argument("tagged", type=FILE)
@columns_flag
@encoding_flag
@text_or_json_flag
@threads_flag
@debug_flag
def command(
    model: str,
    tagged: str,
    columns: Columns | None,
    encoding: str | None,
    output_format: str,
    threads: int,
) -> None:
    """Score a tagger on TAGGED: by exact spans, by any overlap and in proportion to the overlap."""
    check_standard_input(model, tagged)
    scores = evaluate_tags(Tagger.load(model), tagged, columns, threads, encoding)
    if output_format == "json":
        labels = {label: _build_report(row) for label, row in scores.labels.items()}
        print_text(format_json_line({**_build_report(scores.total), "labels": labels}))
    else:
        print_text(_format_table(scores))


def _build_report(scores: LabelScores) -> dict[str, Any]:
    measures = {measure: getattr(scores, measure)._asdict() for measure in MEASURES}
    return {**measures["exact"], **scores._asdict(), **measures}


def _format_table(scores: SpanScores) -> str:
    rows = [(escape_unprintable(label), row) for label, row in scores.labels.items() if label]
    rows.append(("All", scores.total))
    width = max(len("Label"), *(len(label) for label, _ in rows))
    lines = [
        " " * (width + 16) + "".join(f"{measure.capitalize():>23}" for measure in MEASURES),
        f"{'Label':<{width}}    True   Found" + "        P      R     F1" * len(MEASURES),
    ]
    for label, row in rows:
        cells = "".join("{:9.2f}{:7.2f}{:7.2f}".format(*getattr(row, m)) for m in MEASURES)
        lines.append(f"{label:<{width}}{row.true_spans:8}{row.predicted_spans:8}{cells}")
    return "\n".join([*lines, ""])
