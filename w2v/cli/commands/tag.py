import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain

import click

from w2v.cli.flags import FILE, SWITCH, check_standard_input, debug_flag, declare_command, flag
from w2v.cli.options.corpus import encoding_flag, field_flag, threads_flag
from w2v.cli.options.vectors import format_flag
from w2v.corpus import resolve_sources
from w2v.corpus.tokens import to_bytes
from w2v.errors import require
from w2v.io import check_outputs, open_output
from w2v.io.table_output import (
    INTEGER,
    TEXT,
    check_table_output,
    format_json_line,
    get_table_format,
    write_table,
)
from w2v.runtime.progress import track_progress
from w2v.tagging.offsets import TaggedText
from w2v.tagging.tagger import Tagger
from w2v.tagging.text import as_record, format_conll, format_highlighted, read_sentences

FORMAT_BY_SUFFIX = frozendict(tsv="conll", csv="conll", parquet="conll", json="json", jsonl="json")


@declare_command(
    "w2v tag reviews.tagger sentences.txt -output tagged.tsv\n"
    "echo 'The soup was cold.' | w2v tag reviews.tagger -tokenize 1 -format json"
)
@click.argument("model", type=FILE)
@click.argument("text", type=FILE, default="-")
@flag("output", type=FILE, default="-", help="The file to write. Its suffix selects the format.")
@format_flag(
    "conll",
    "json",
    "highlight",
    help="json has an object on each line. The default is highlight on a terminal, else conll.",
)
@flag("tokenize", type=SWITCH, default=0, help="1 splits punctuation off the words.")
@field_flag
@encoding_flag
@threads_flag
@debug_flag
def command(
    model: str,
    text: str,
    output: str,
    output_format: str | None,
    tokenize: bool,
    field: str | Sequence[str] | None,
    encoding: str | None,
    threads: int,
) -> None:
    """Mark the spans in each line or record of TEXT, or of standard input, as they arrive."""
    sources = resolve_sources(text)
    check_standard_input(model, text)
    check_outputs([output], [model, *sources.files])
    check_table_output(output)
    on_terminal, suffix = output == "-" and sys.stdout.isatty(), get_table_format(output)
    default_format = FORMAT_BY_SUFFIX[suffix] if suffix else "highlight" if on_terminal else "conll"
    output_format = output_format or default_format
    require(
        not suffix or output_format == default_format,
        f"-format {output_format} cannot be written as .{suffix}; omit -format, or rename -output",
    )
    tagger = Tagger.load(model)
    # On a terminal, a progress line would be interleaved with the results.
    with nullcontext() if on_terminal else track_progress("tagging", "lines") as meter:

        def tag_batches(line_count: int = 0) -> Iterator[list[TaggedText]]:
            for sentences in read_sentences(sources, encoding, field):
                yield tagger.tag(sentences, threads, tokenize=tokenize)
                if meter:
                    meter.update(line_count := line_count + len(sentences))

        if suffix in ("csv", "parquet", "json"):
            _write_table(output, chain.from_iterable(tag_batches()), output_format)
        else:
            _write_lines(output, tag_batches(), output_format, tagger.labels, on_terminal)


def _write_table(output: str, sentences: Iterable[TaggedText], output_format: str) -> None:
    if output_format == "json":
        records = (list(as_record(sentence).values()) for sentence in sentences)
        write_table(output, dict.fromkeys(["tokens", "tags", "spans"], TEXT), records)
    else:
        rows = (
            (number, token, tag)
            for number, sentence in enumerate(sentences, 1)
            for token, tag in zip(*sentence, strict=True)
        )
        write_table(output, {"sentence": INTEGER, "token": TEXT, "tag": TEXT}, rows)


def _write_lines(
    output: str,
    batches: Iterable[list[TaggedText]],
    output_format: str,
    labels: Sequence[str],
    on_terminal: bool,
) -> None:
    has_color = on_terminal and output_format == "highlight" and not os.environ.get("NO_COLOR")
    # `open_output` would escape the colour codes. Highlighted words are already escaped.
    with nullcontext(sys.stdout.buffer) if has_color else open_output(output) as stream:
        for batch in batches:
            if output_format == "highlight":
                text = "".join(format_highlighted(tagged, labels, has_color) for tagged in batch)
            elif output_format == "json":
                text = "".join(map(format_json_line, map(as_record, batch)))
            else:
                text = format_conll(batch)
            stream.write(to_bytes(text))
            if output == "-":
                stream.flush()
