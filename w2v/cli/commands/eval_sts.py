from collections.abc import Iterator
from typing import Any

import click

from w2v.cli.flags import FILE, SWITCH, debug_flag, declare_command, flag
from w2v.cli.options.corpus import encoding_flag, field_flag
from w2v.cli.options.evaluation import columns_flag, convert_correlations, format_correlation
from w2v.cli.options.pooling import add_pooling_flags
from w2v.cli.options.vectors import text_or_json_flag, vectors_argument
from w2v.corpus import CorpusSettings
from w2v.errors import escape_unprintable, require
from w2v.evaluation.ratings import Columns, read_sts_sets
from w2v.evaluation.sts import SetScores, StsScores, compute_wilcoxon_p, count_wins, evaluate_sts
from w2v.io import get_display_name, write_lines
from w2v.io.table_output import format_json_line, print_text
from w2v.runtime.log import get_logger
from w2v.sentences.encoder import PoolingSettings
from w2v.vectors import WordVectors

VECTOR_SUFFIXES = (".bin", ".vec", ".safetensors")

log = get_logger(__name__)


@declare_command(
    "w2v eval-sts vectors.bin sts/2014 sts/2015\n"
    "w2v eval-sts siamese.bin sts -compare cbow.bin -compare skip-gram.bin"
)
@vectors_argument
@click.argument("locations", metavar="SET...", type=FILE, nargs=-1, required=True)
@flag(
    "compare",
    type=FILE,
    metavar="VECTORS",
    multiple=True,
    help="Other vectors to show beside the first, with wins and Wilcoxon p_values. Repeatable.",
)
@add_pooling_flags
@flag(
    "fit-each",
    type=SWITCH,
    default=0,
    help="1 fits IDF or SIF's direction to each set, as SIF's paper does.",
)
@columns_flag
@encoding_flag
@field_flag
@text_or_json_flag
@debug_flag
def command(
    vectors: str,
    limit: int | None,
    locations: tuple[str, ...],
    compare: tuple[str, ...],
    settings: PoolingSettings,
    fit_each: bool,
    columns: Columns | None,
    encoding: str | None,
    field: str | None,
    output_format: str,
) -> None:
    """Correlate the cosines of sentence pairs with people's ratings.

    A SET is a directory with SemEval's STS.input.NAME.txt and STS.gs.NAME.txt at any depth, or a
    table with two sentences and a score on each line.
    """
    for location in locations:
        require(
            not location.endswith(VECTOR_SUFFIXES),
            f"{get_display_name(location)}: give further vectors with -compare",
        )
    require(not fit_each or settings.pooling != "mean", "-fit-each needs -pooling sif or idf")
    if not fit_each:
        settings.require_fit()
    require(not field or bool(settings.fit), "-field needs -fit; for a set, use -columns")
    sets, files = read_sts_sets(locations, columns, encoding), [vectors, *compare]
    corpus_settings = CorpusSettings(encoding, field=field)
    encoders = (settings.create_encoder(WordVectors.load(f, limit), corpus_settings) for f in files)
    pooling, whiten = (settings.pooling, settings.whiten) if fit_each else (None, None)
    systems = [
        evaluate_sts(encoder, sets, fit_each=fit_each, pooling=pooling, whiten=whiten)
        for encoder in encoders
    ]
    names = list(map(get_display_name, files))
    if output_format == "json":
        print_text(format_json_line(_build_comparison(names, systems)))
    else:
        write_lines("-", _format_table(names, systems))
    for name, system in zip(names, systems, strict=True):
        if empty_count := sum(scores.empty for scores in system.sets):
            log.warning(
                "%s: sentences with no known word, whose cosines are 0: %d", name, empty_count
            )


def _format_table(names: list[str], systems: list[StsScores]) -> Iterator[str]:
    first, *others = systems
    columns = [
        ["Set", *(escape_unprintable(scores.name) for scores in first.sets), "Mean", "Wins"],
        ["Pairs", *(str(scores.scored) for scores in first.sets), "", ""],
        ["Unscored", *(str(scores.unrated) for scores in first.sets), "", ""],
    ]
    for number, (system, wins) in enumerate(zip(systems, count_wins(systems), strict=True), 1):
        suffix = f" {number}" if others else ""
        rows: list[SetScores | StsScores] = [*system.sets, system]
        columns += [
            [f"Pearson{suffix}", *(format_correlation(row.pearson) for row in rows), str(wins)],
            [f"Spearman{suffix}", *(format_correlation(row.spearman) for row in rows), ""],
            [f"Coverage{suffix}", *(f"{row.coverage:.1f} %" for row in rows), ""],
        ]
        if system is not first:
            p_values = map(compute_wilcoxon_p, first.sets, system.sets, strict=True)
            columns.append([f"Wilcoxon 1:{number}", *(f"{p:.2g}" for p in p_values), "", ""])
    widths = [max(map(len, column)) for column in columns]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]).rstrip()
        for name, *cells in zip(*columns, strict=True)
    ]
    if others:
        yield from (f"{number}: {escape_unprintable(name)}" for number, name in enumerate(names, 1))
    yield from lines if others else lines[:-1]


def _build_comparison(names: list[str], systems: list[StsScores]) -> dict[str, Any]:
    first, *others = reports = list(map(_build_report, names, systems, strict=True))
    if not others:
        return first
    for report, wins in zip(reports, count_wins(systems), strict=True):
        report["wins"] = wins
    for report, system in zip(others, systems[1:], strict=True):
        for set_report, baseline, other in zip(
            report["sets"], systems[0].sets, system.sets, strict=True
        ):
            set_report["wilcoxon_p"] = compute_wilcoxon_p(baseline, other)
    return {**first, "compared": others}


def _build_report(name: str, system: StsScores) -> dict[str, Any]:
    sets = [
        {key: value for key, value in vars(scores).items() if key != "cosines"}
        | convert_correlations(scores.pearson, scores.spearman)
        for scores in system.sets
    ]
    means = convert_correlations(system.pearson, system.spearman)
    return {"vectors": name, **means, "coverage": system.coverage, "sets": sets}
