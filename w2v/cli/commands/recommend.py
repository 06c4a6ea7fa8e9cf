from collections.abc import Iterator, Sequence
from itertools import batched

import click

from w2v.cli.flags import FILE, SWITCH, add_count_flag, debug_flag, declare_command, flag
from w2v.cli.options.corpus import threads_flag
from w2v.cli.options.vectors import format_flag, vectors_argument
from w2v.cli.query_loop import read_available_lines
from w2v.cli.words import Fields, Words, decode_fields, strip_fields
from w2v.corpus.tokens import split_words
from w2v.errors import require, truncate_text
from w2v.io import check_outputs
from w2v.io.locations import STANDARD_STREAM
from w2v.io.table_output import check_table_output, format_json_line, format_rows, print_text
from w2v.items.recommender import TABLE_COLUMNS, Recommendations, Recommender
from w2v.runtime.log import get_logger
from w2v.vectors import WordVectors
from w2v.vectors.formats.opening import list_input_files
from w2v.vectors.search.index import compute_batch_size
lazy from w2v.vectors.formats.word_lists import read_word_list, select_known_words

log = get_logger(__name__)


@declare_command(
    "w2v recommend shop.w2v kettle teapot -top 5\n"
    "w2v recommend shop.w2v -all-items 1 -output recommendations.csv"
)
@vectors_argument
@click.argument("items", nargs=-1)
@add_count_flag("top", 1, default=10, help="Items to recommend.")
@flag("candidates", type=FILE, metavar="FILE", help="Recommend only the items in this list.")
@flag("exclude-seen", type=SWITCH, default=0, help="1 recommends no item of the session.")
@flag("all-items", type=SWITCH, default=0, help="1 writes a table with every item as a query.")
@flag("output", type=FILE, metavar="TABLE", help="That table: .csv, .tsv, .jsonl or .parquet.")
@format_flag("tsv", "json", default="tsv")
@threads_flag
@debug_flag
def command(
    vectors: str,
    limit: int | None,
    items: Sequence[str],
    top: int,
    candidates: str | None,
    exclude_seen: bool,
    all_items: bool,
    output: str | None,
    output_format: str,
    threads: int,
) -> None:
    """Recommend the next items for the session ITEMS, whose oldest item is first.

    VECTORS is a model from `train -preset items -save-model`. Any other vectors rank by cosine
    alone. Without ITEMS, each line of standard input is a session. Unknown items are skipped, and
    a session with no known item gets the most popular items.
    """
    require(not (all_items and items), "-all-items 1 takes no ITEMS")
    require(all_items or not output, "-output needs -all-items 1")
    readers = [vectors, candidates, None if items or all_items else STANDARD_STREAM]
    require(
        readers.count(STANDARD_STREAM) <= 1,
        "standard input can hold only one of the vectors, -candidates and the sessions",
    )
    check_table_output(output)
    check_outputs([output], [*list_input_files(vectors), *filter(None, [candidates])])
    lines = read_word_list(candidates) if candidates else []
    recommender = Recommender.load(vectors, limit)
    loaded, rows = recommender.vectors, None
    loaded.use_spellings()
    if candidates:
        rows = loaded.rows(select_known_words(candidates, lines, loaded.__contains__))
    if loaded.saved_model and not recommender.has_cooccurrences:
        log.info("Ranking by cosine alone: this model was not saved with -preset items")
    if all_items:
        table_format = "jsonl" if output_format == "json" else "tsv"
        location = output or STANDARD_STREAM
        recommender.save_table(location, top, candidates=rows, default_format=table_format)
        return
    has_spaces = any(" " in name for name in loaded.spellings)
    for batch in _read_sessions(items, compute_batch_size(top)):
        sessions = [_split_items(loaded, fields, has_spaces) for fields in batch]
        answers = recommender.recommend_many(
            sessions, top, candidates=rows, exclude_seen=exclude_seen
        )
        format_answer = _format_json if output_format == "json" else _format_tsv
        print_text("".join(map(format_answer, sessions, answers, strict=True)))


def _read_sessions(arguments: Sequence[str], batch_size: int) -> Iterator[Sequence[Fields]]:
    if arguments:
        yield [decode_fields(arguments)]
        return
    for lines in read_available_lines():
        sessions = (strip_fields(line.split("\t")) for line in lines)
        yield from batched(sessions, batch_size, strict=False)


def _split_items(vectors: WordVectors, fields: Fields, has_spaces: bool) -> Words:
    """A field with spaces may be one name, known or not. `has_spaces` says that some names are."""
    items, is_line = [], len(fields) == 1 and not has_spaces
    for field in fields:
        words = split_words(field)
        is_list = is_line or (field not in vectors and all(word in vectors for word in words))
        items += words if is_list else [field]
    return vectors.join_phrases(items)


def _format_json(session: Words, answer: Recommendations) -> str:
    results = [result._asdict() for result in answer.results]
    return format_json_line({"query": session, "unknown": answer.unknown, "results": results})


def _format_tsv(session: Words, answer: Recommendations) -> str:
    if answer.unknown:
        log.warning("unknown items were skipped: %s", truncate_text(", ".join(answer.unknown), 200))
    query = " ".join(session)
    rows = [(query, rank, *result) for rank, result in enumerate(answer.results, 1)]
    return format_rows(TABLE_COLUMNS.values(), rows)
