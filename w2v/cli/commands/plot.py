import os
from typing import Any

import click

from w2v.cli.flags import FILE, SWITCH, add_count_flag, debug_flag, declare_command, flag
from w2v.cli.options.vectors import vectors_argument
from w2v.cli.words import split_arguments
from w2v.corpus.tokens import to_text
from w2v.io import check_outputs
from w2v.vectors import WordVectors
from w2v.vectors.formats.opening import list_input_files
from w2v.vectors.plot.scatter import DEFAULT_TOP, check_image, plot_words


@declare_command(
    "w2v plot vectors.bin violin tiger moon -neighbors 10 -output near.png\n"
    "w2v plot vectors.bin france paris italy rome -arrows 1 -output capitals.svg"
)
@vectors_argument
@click.argument("words", metavar="[WORD]...", nargs=-1)
@flag("output", type=FILE, metavar="IMAGE", required=True, help="A .png or .svg file.")
@add_count_flag("neighbors", 0, default=0, help="Add each word's N nearest, in its colour.")
@flag(
    "arrows", type=SWITCH, default=0, help="1 takes the words as pairs and joins each by an arrow."
)
@add_count_flag("top", 1, default=DEFAULT_TOP, help="With no WORD, draw the N most frequent.")
@flag(
    "title",
    default="",
    type=lambda text: to_text(os.fsencode(text)),
    metavar="TEXT",
    help="A line above the picture.",
)
@debug_flag
def command(
    vectors: str, limit: int | None, words: tuple[str, ...], output: str, **options: Any
) -> None:
    """Draw words by their first two principal components, or as they are at size 2."""
    check_image(output)
    check_outputs([output], inputs=list_input_files(vectors))
    plot_words(WordVectors.load(vectors, limit), output, split_arguments(words), **options)
