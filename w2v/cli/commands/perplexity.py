import json
import math
from collections.abc import Iterable, Sequence

import click

from w2v.cli.flags import (
    FILE,
    NUMBERS,
    SWITCH,
    add_setting_flag,
    check_standard_input,
    debug_flag,
    declare_command,
    flag,
)
from w2v.cli.options.corpus import encoding_flag, event_flags, field_flag, threads_flag
from w2v.cli.options.vectors import text_or_json_flag
from w2v.cli.unused_options import warn_unused_options
from w2v.corpus import CorpusSettings, resolve_sources
from w2v.errors import require
from w2v.io.table_output import INTEGER, format_rows, print_text
from w2v.lm import LineScores, Mixture, TextScore, load_language_model, score_lines, score_text
from w2v.lm.mixture import check_weights
from w2v.settings import Normalization

COLUMNS = frozendict(log_probability="%.4f", perplexity="%.4f", tokens=INTEGER, unknown=INTEGER)
TEXT_KEYS = (*COLUMNS, "unknown_rate", "known_perplexity")


@declare_command(
    "w2v perplexity corpus.lm test.txt\n"
    "w2v perplexity news.lm books.arpa.gz - -weights 0.7,0.3 -lines 1 < candidates.txt"
)
@click.argument("files", metavar="MODEL... TEXT", type=FILE, nargs=-1)
@flag(
    "lines",
    type=SWITCH,
    default=0,
    help="1 prints for each line its log10 probability, perplexity, tokens and unknown words.",
)
@flag(
    "carry",
    type=SWITCH,
    show_default="1, but 0 with -lines 1",
    help="1 lets a neural model see the lines before each line, and 0 scores each alone.",
)
@flag("weights", type=NUMBERS, metavar="W,W...", show_default="equal", help="Mixture weights.")
@add_setting_flag(
    CorpusSettings, "normalize", help="1 normalises raw text. A model trained so always does."
)
@field_flag
@event_flags
@encoding_flag
@text_or_json_flag
@threads_flag
@debug_flag
def command(
    files: tuple[str, ...],
    lines: bool,
    carry: bool | None,
    weights: tuple[float, ...] | None,
    normalize: Normalization,
    field: str | Sequence[str] | None,
    group_by: str | None,
    order_by: str | None,
    encoding: str | None,
    output_format: str,
    threads: int,
) -> None:
    """Score TEXT, which has one sentence a line, with a language model or a mixture of several.

    A MODEL is a file from `train-lm`, or any ARPA file.
    """
    require(len(files) >= 2, "give a MODEL and then a TEXT, which is - for standard input")
    check_standard_input(*files)
    *models, text = files
    sources = resolve_sources(text)
    settings = CorpusSettings(
        encoding, normalize, field=field, group_by=group_by, order_by=order_by
    )
    if weights is not None:
        check_weights(weights, len(models))
    loaded = [load_language_model(location, threads) for location in models]
    model = Mixture(loaded, weights) if len(loaded) > 1 else loaded[0]
    warn_unused_options(carries=model.carries, normalize=model.normalize or normalize)
    carry = not lines if carry is None else carry
    if lines:
        _print_lines(score_lines(model, sources, settings, threads, carry=carry), output_format)
    else:
        _print_total(score_text(model, sources, settings, threads, carry=carry), output_format)


def _print_total(score: TextScore, output_format: str) -> None:
    if output_format == "json":
        click.echo(_format_json(TEXT_KEYS, [getattr(score, key) for key in TEXT_KEYS]))
        return
    click.echo(f"Perplexity: {score.perplexity:.2f}")
    if score.unknown:
        click.echo(f"Perplexity without unknown words: {score.known_perplexity:.2f}")
    click.echo(f"Log10 probability: {score.log_probability:.2f}")
    click.echo(f"Unknown: {score.unknown_rate:.2f} %  ({score.unknown} / {score.tokens} tokens)")


def _print_lines(batches: Iterable[LineScores], output_format: str) -> None:
    for batch in batches:
        rows = zip(*(getattr(batch, key).tolist() for key in COLUMNS), strict=True)
        if output_format == "json":
            print_text("".join([_format_json(COLUMNS, row) + "\n" for row in rows]))
        else:
            print_text(format_rows(COLUMNS.values(), rows))


def _format_json(keys: Iterable[str], values: Iterable[float]) -> str:
    pairs = zip(keys, values, strict=True)
    return json.dumps({key: value if math.isfinite(value) else None for key, value in pairs})
