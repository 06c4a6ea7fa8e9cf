"""The argument and flags of the commands that read vectors."""

import click

from w2v.cli.flags import FILE, SWITCH, Decorator, add_count_flag, flag, stack_decorators
lazy from w2v.io.locations import STANDARD_STREAM, get_display_name
lazy from w2v.runtime.log import get_logger
lazy from w2v.vectors import WordVectors
lazy from w2v.vectors.formats.writing import VectorOutput

# Passed as `vectors` and `limit`, for `WordVectors.load`.
vectors_argument = stack_decorators(
    click.argument("vectors", type=FILE),
    add_count_flag(
        "limit", 0, help="Read only the first N rows, which are the most frequent words."
    ),
)

# Passed as `binary`, `header` and `precision`, for `VectorOutput`.
output_format_flags = stack_decorators(
    flag("binary", type=SWITCH, help="1 writes binary vectors and 0 text, whatever the name."),
    flag("header", type=SWITCH, default=1, help="0 writes text with no first line, as GloVe does."),
    flag(
        "precision",
        type=click.Choice(["float32", "float16", "int8"]),
        help="Write a .w2v file with values of this type. int8 takes a quarter of the space.",
    ),
)


def save_vectors(output: VectorOutput, vectors: WordVectors) -> None:
    """Save `vectors`, with a warning if the format drops their phrase table."""
    vectors.save(output.location, output.binary, header=output.header, precision=output.precision)
    drops_phrases = vectors.phrases is not None and output.format != "model"
    if drops_phrases and output.location != STANDARD_STREAM:
        message = "%s: only a .w2v file keeps the phrases, to join them in new text"
        get_logger(__name__).warning(message, get_display_name(output.location))


def format_flag(
    *formats: str, default: str | None = None, help: str = "How to print the results."
) -> Decorator:
    """`-format`, passed as `output_format`. Without a default it may be None."""
    return flag("format", "output_format", type=click.Choice(formats), default=default, help=help)


text_or_json_flag = format_flag("text", "json", default="text")
method_flag = flag(
    "method",
    type=click.Choice(["add", "mul"]),
    default="add",
    help="Rank by the cosine with the sum of the words, or by 3CosMul.",
)
