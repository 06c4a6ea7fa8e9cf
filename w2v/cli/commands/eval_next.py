from dataclasses import asdict

import click

from w2v.cli.flags import FILE, add_count_flag, check_standard_input, debug_flag, declare_command
from w2v.cli.options.corpus import corpus_settings_flags, threads_flag
from w2v.cli.options.vectors import text_or_json_flag, vectors_argument
from w2v.corpus import CorpusSettings, resolve_sources
from w2v.evaluation.next_items import evaluate_next
from w2v.io.table_output import format_json_line, print_text
from w2v.runtime.log import get_logger
from w2v.vectors import WordVectors

log = get_logger(__name__)


@declare_command("w2v eval-next trial.w2v sessions.txt -top 10")
@vectors_argument
@click.argument("sessions", type=FILE)
@add_count_flag("top", 1, default=10, help="Items to recommend.")
@text_or_json_flag
@corpus_settings_flags
@threads_flag
@debug_flag
def command(
    vectors: str,
    limit: int | None,
    sessions: str,
    top: int,
    output_format: str,
    corpus_settings: CorpusSettings,
    threads: int,
) -> None:
    """Score `w2v recommend`, beside the cosine, co-occurrence counts and the most popular items.

    Each line of SESSIONS has items with spaces between. It is a hit if its last item is among the
    results for the items before it, so train with -holdout 1. The first lines score the cosine
    with the one item before it. An unknown item is a miss, and a line that ends in the same item
    twice is left out.
    """
    check_standard_input(vectors, sessions)
    sources = resolve_sources(sessions)
    loaded = WordVectors.load(vectors, limit)
    scores = evaluate_next(loaded, sources, top, corpus_settings=corpus_settings)
    if output_format == "json":
        print_text(format_json_line({**asdict(scores), "coverage": scores.coverage}))
    else:
        click.echo(
            f"Hit rate at {top}: {scores.hit_rate:.2f} %"
            f"  (most popular items: {scores.popular_hit_rate:.2f} %)\n"
            f"NDCG at {top}: {scores.ndcg:.4f}  (most popular items: {scores.popular_ndcg:.4f})\n"
            f"Coverage: {scores.coverage:.2f} %  ({scores.scored} / {scores.total} sessions)\n"
            f"Recommender's hit rate: {scores.recommender_hit_rate:.2f} %"
            f"  (co-occurrence counts: {scores.cooccurrence_hit_rate:.2f} %)\n"
            f"Recommender's NDCG: {scores.recommender_ndcg:.4f}"
            f"  (co-occurrence counts: {scores.cooccurrence_ndcg:.4f})"
        )
    if not scores.scored:
        log.warning("The cosine misses every session: none ends in two items that the vectors know")
