from dataclasses import asdict

import click

from w2v.cli.flags import FILE, debug_flag, declare_command
from w2v.cli.options.corpus import encoding_flag
from w2v.cli.options.evaluation import (
    case_flag,
    columns_flag,
    convert_correlations,
    format_correlation,
)
from w2v.cli.options.vectors import text_or_json_flag, vectors_argument
from w2v.cli.words import describe_composed
from w2v.evaluation.pairs import evaluate_pairs
from w2v.evaluation.ratings import Columns, read_pairs
from w2v.io.table_output import format_json_line, print_text
from w2v.runtime.log import get_logger
from w2v.vectors import WordVectors

log = get_logger(__name__)


@declare_command("w2v eval-pairs vectors.bin wordsim353.tsv")
@vectors_argument
@click.argument("file", type=FILE)
@columns_flag
@encoding_flag
@case_flag
@text_or_json_flag
@debug_flag
def command(
    vectors: str,
    limit: int | None,
    file: str,
    columns: Columns | None,
    encoding: str | None,
    case_sensitive: bool,
    output_format: str,
) -> None:
    """Correlate cosines with people's ratings. Each line of FILE has two words and a score."""
    pairs = read_pairs(file, columns, encoding)
    loaded = WordVectors.load(vectors, limit, mapped=True)
    scores = evaluate_pairs(loaded, pairs, case_sensitive=case_sensitive)
    if output_format == "json":
        correlations = convert_correlations(scores.pearson, scores.spearman)
        print_text(
            format_json_line({**asdict(scores), **correlations, "coverage": scores.coverage})
        )
        return
    click.echo(f"Spearman: {format_correlation(scores.spearman)}")
    click.echo(f"Pearson: {format_correlation(scores.pearson)}")
    click.echo(f"Coverage: {scores.coverage:.2f} %  ({scores.scored} / {scores.total} pairs)")
    if scores.unrated:
        click.echo(f"Pairs without a score: {scores.unrated}")
    if scores.composed:
        log.info("Words %s", describe_composed(scores.composed))
