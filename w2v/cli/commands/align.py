from itertools import chain

import click

from w2v.cli.flags import (
    FILE,
    add_count_flag,
    check_standard_input,
    debug_flag,
    declare_command,
    flag,
)
from w2v.cli.options.corpus import encoding_flag, threads_flag
from w2v.cli.options.vectors import (
    output_format_flags,
    save_vectors,
    text_or_json_flag,
    vectors_argument,
)
from w2v.cli.streams import check_streams, is_stdout_an_output
from w2v.cli.words import decode_fields, require_known_words, split_fields
from w2v.errors import W2VError, require
from w2v.io import check_outputs, get_display_name
from w2v.io.table_output import INTEGER, TEXT, format_json_line, format_rows, print_text
from w2v.vectors import WordVectors
from w2v.vectors.alignment import Alignment, WordScore, align
from w2v.vectors.formats.dictionaries import read_dictionary
from w2v.vectors.formats.opening import list_input_files
from w2v.vectors.formats.precision import Precision
from w2v.vectors.formats.word_lists import read_word_list, select_known_words
from w2v.vectors.formats.writing import VectorOutput

DEFAULT_TOP = 20
COLUMNS = frozendict(
    word=TEXT,
    cosine="%.4f",
    typical="%.4f",
    score="%.4f",
    deviation="%.4f",
    noise="%.4f",
    rank=INTEGER,
    target_word=TEXT,
    neighbors=TEXT,
    target_neighbors=TEXT,
)


def _flatten_pairs(
    _ctx: click.Context, _param: click.Parameter, pairs: tuple[tuple[str, str], ...]
) -> list[str]:
    """`check_streams` expects a flat list of files. Click would take a flag for the second file."""
    files = list(chain.from_iterable(pairs))
    has_flag = any(file.startswith("-") and file != "-" for file in files)
    require(not has_flag, "-replicate needs two files: a run like VECTORS, and one like TARGET")
    return files


@declare_command(
    "w2v align 1990s.bin 2020s.bin -output aligned.bin\nw2v align 1990s.bin 2020s.bin apple mouse"
)
@vectors_argument
@click.argument("target", type=FILE)
@click.argument("words", metavar="[WORD]...", nargs=-1)
@flag("output", type=FILE, metavar="ALIGNED", help="Write VECTORS here, rotated, as convert would.")
@output_format_flags
@add_count_flag(
    "top", 0, show_default=f"{DEFAULT_TOP}, or 0 if words are named", help="Words to list."
)
@flag("words", "word_list", type=FILE, metavar="FILE", help="Score the words in this list.")
@add_count_flag("neighbors", 0, default=5, help="Nearest words to show on each side.")
@flag(
    "replicate",
    "replicate_files",
    type=FILE,
    nargs=2,
    multiple=True,
    callback=_flatten_pairs,
    metavar="VECTORS2 TARGET2",
    help="Another pair of runs on the same corpora, with another -seed. May be repeated.",
)
@flag(
    "dictionary",
    type=FILE,
    metavar="FILE",
    help="Align two languages by this file's pairs: a word of VECTORS, then one of TARGET.",
)
@encoding_flag
@text_or_json_flag
@threads_flag
@debug_flag
def command(
    vectors: str,
    limit: int | None,
    target: str,
    words: tuple[str, ...],
    output: str | None,
    binary: bool | None,
    header: bool,
    precision: Precision | None,
    top: int | None,
    word_list: str | None,
    neighbors: int,
    replicate_files: list[str],
    dictionary: str | None,
    encoding: str | None,
    output_format: str,
    threads: int,
) -> None:
    """Rotate VECTORS onto TARGET by their shared words, and list the words that moved most.

    Each is listed with its score and its neighbors on both sides. Given WORDs, it scores those.
    With -replicate, scores are means, with their standard deviations and the level of noise.
    """
    ctx = click.get_current_context()
    check_streams(ctx, prints=True)
    files = [vectors, target, *replicate_files]
    check_standard_input(*files, word_list, dictionary)
    result = VectorOutput(output, binary, header, precision) if output else None
    inputs = chain(*map(list_input_files, files), filter(None, [word_list, dictionary]))
    check_outputs(result.files if result else [], inputs)
    list_lines = read_word_list(word_list) if word_list else []
    pairs = read_dictionary(dictionary, encoding) if dictionary else None

    first, second, *others = (WordVectors.load(file, limit) for file in files)
    require_known_words(first, named := split_fields(first, decode_fields(words)))
    if word_list:
        named += select_known_words(word_list, list_lines, first.__contains__)
    try:
        aligned = align(
            first,
            second,
            (0 if named else DEFAULT_TOP) if top is None else top,
            replicates=zip(others[::2], others[1::2], strict=True),
            words=named,
            neighbors=neighbors,
            dictionary=pairs,
        )
    except W2VError as error:
        raise W2VError(
            f"{get_display_name(vectors)} and {get_display_name(target)}: {error}"
        ) from error
    if result:
        save_vectors(result, aligned.vectors)
    is_json = output_format == "json"
    report = _format_json(aligned) if is_json else _format_table(aligned, bool(dictionary))
    if is_stdout_an_output(ctx):
        click.echo(report, nl=False, err=True)
    else:
        print_text(report)


def _convert_to_record(entry: WordScore) -> dict[str, object]:
    """The fields of `entry`, with each word as a string even if it is an integer."""
    return vars(entry) | {
        "word": str(entry.word),
        "target_word": str(entry.target_word),
        "neighbors": [str(word) for word, _ in entry.neighbors],
        "target_neighbors": [str(word) for word, _ in entry.target_neighbors],
    }


def _format_json(aligned: Alignment) -> str:
    records = {word: _convert_to_record(entry) for word, entry in aligned.scores.items()}
    return format_json_line(
        {
            "cosine": aligned.cosine,
            "shared": aligned.shared,
            "noise": aligned.noise,
            "moved": [records[entry.word] for entry in aligned.moved],
            "named": [records[word] for word in aligned.named],
        }
    )


def _format_table(aligned: Alignment, has_dictionary: bool) -> str:
    unit = "dictionary pairs" if has_dictionary else "shared words"
    summary = f"Mean cosine: {aligned.cosine:.4f}  ({aligned.shared} {unit})\n"
    if aligned.noise is not None:
        summary += f"Noise level: {aligned.noise:.4f}  (the top score between runs on one side)\n"
    if not (records := list(map(_convert_to_record, aligned.scores.values()))):
        return summary
    names = [name for name in COLUMNS if records[0][name] not in (None, [])]
    if not has_dictionary:
        names.remove("target_word")
    rows = [
        [", ".join(cell) if isinstance(cell, list) else cell for cell in map(record.get, names)]
        for record in records
    ]
    return summary + "\t".join(names) + "\n" + format_rows([COLUMNS[name] for name in names], rows)
