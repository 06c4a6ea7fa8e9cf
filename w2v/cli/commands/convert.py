import click

from w2v.cli.flags import FILE, add_count_flag, declare_command, flag
from w2v.cli.options.vectors import output_format_flags, save_vectors, vectors_argument
from w2v.cli.words import report_composed_words, require_known_words, split_arguments
from w2v.errors import require
from w2v.io import check_outputs
from w2v.vectors import WordVectors
from w2v.vectors.formats.opening import list_input_files
from w2v.vectors.formats.precision import Precision
from w2v.vectors.formats.word_lists import read_word_list, select_known_words
from w2v.vectors.formats.writing import VectorOutput


@declare_command(
    example="w2v convert glove.txt glove.bin\n"
    "w2v convert skip-gram.w2v small.w2v -precision int8\n"
    "w2v convert vectors.bin vectors.npy\n"
    "w2v convert vectors.bin - paris -header 0"
)
@vectors_argument
@click.argument("output", type=FILE)
@click.argument("words", nargs=-1)
@output_format_flags
@flag("words", "word_list", type=FILE, metavar="FILE", help="Write only the words in this list.")
@add_count_flag(
    "remove-directions",
    0,
    help="Subtract the mean vector and the top N principal directions. 0 is the mean alone.",
)
def command(
    vectors: str,
    limit: int | None,
    output: str,
    words: tuple[str, ...],
    binary: bool | None,
    header: bool,
    precision: Precision | None,
    word_list: str | None,
    remove_directions: int | None,
) -> None:
    """Write VECTORS in the format that OUTPUT's name asks for.

    NAME.bin is binary. NAME.npy is for NumPy, and its words go to NAME.words.txt.
    NAME.csv, NAME.tsv and NAME.parquet are tables. NAME.w2v keeps subwords and phrases too.
    Other names are text.
    Given WORDS or a list, it writes only those, in that order.
    """
    target = VectorOutput(output, binary, header, precision)
    require(not vectors == word_list == "-", "-words cannot share standard input with the vectors")
    check_outputs(target.files, filter(None, [*list_input_files(vectors), word_list]))
    list_lines = read_word_list(word_list) if word_list else []

    loaded = WordVectors.load(vectors, limit)
    if remove_directions is not None:
        loaded = loaded.without_top_directions(remove_directions)
    require_known_words(loaded, selected_words := split_arguments(words))
    if word_list:
        selected_words += select_known_words(
            word_list, list_lines, loaded.__contains__, lambda word: loaded.get(word) is not None
        )
    if selected_words:
        report_composed_words(loaded, selected_words)
        loaded = loaded.select(selected_words)
    save_vectors(target, loaded)
