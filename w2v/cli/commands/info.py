import logging
from collections.abc import Iterator, Mapping
from typing import Any

import click

from w2v.cli.flags import FILE, declare_command
from w2v.cli.options.vectors import format_flag
from w2v.errors import escape_unprintable
from w2v.info import describe_file
from w2v.io.table_output import format_json_line, print_text


@declare_command(example="w2v info vectors.bin")
@click.argument("file", type=FILE)
@format_flag("text", "json", default="text")
def command(file: str, output_format: str) -> None:
    """Say what a file holds.

    FILE is a vector file, an ARPA file, or anything that w2v saves for later use: a model,
    a checkpoint, a tagger, a SIF fit, a phrase table or a vocabulary.
    """
    logging.getLogger("w2v").setLevel(logging.ERROR)  # a foreign file gets one line, no warnings
    facts = describe_file(file)
    print_text(
        format_json_line(facts) if output_format == "json" else "".join(_format_lines(facts))
    )


def _format_lines(facts: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    """A line for each fact that is known, and an indented section for each table of facts."""
    for key, value in facts.items():
        label = indent + escape_unprintable(key).replace("_", "-")
        if value and isinstance(value, dict):
            yield f"{label}:\n"
            yield from _format_lines(value, indent + "  ")
        elif value not in (None, {}):
            yield f"{label}: {escape_unprintable(_format_value(value))}\n"


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(_format_value, value)) or "none"
    return str(int(value) if isinstance(value, bool) else value)
