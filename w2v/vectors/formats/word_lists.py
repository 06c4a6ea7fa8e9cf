"""Reads lists of words: those that select words, and those that name the rows of a matrix."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from itertools import chain, islice, pairwise, product

import numpy as np
from numpy.typing import NDArray

from w2v.corpus.tokens import SEPARATORS, split_words
from w2v.errors import W2VError
from w2v.io import Location, get_display_name, is_remote, read_text, stream_lines
from w2v.io.compression import get_compressor
from w2v.io.locations import is_stream
from w2v.io.table_output import unescape_cell
from w2v.io.tables import (
    SAMPLE_LINES,
    Dialect,
    count_index_columns,
    detect_dialect,
    filter_columns,
    format_cells,
    get_cell,
    is_majority,
    read_rows,
    split_line,
)
from w2v.runtime.log import get_logger
from w2v.vectors._word_list import WordList
from w2v.vectors.formats.layout import COUNT_COLUMN, WORD_COLUMN

type Counts = NDArray[np.int64] | None

VOCABULARY_HEADER = re.compile(r"word +count", re.IGNORECASE)
NAME_AND_COUNT = re.compile(r"(.*[^ \t])([ \t]+)\d+")
WORD_AND_COUNT = re.compile(r"([^ \t]+)[ \t](\d{1,19})")
WORD_COLUMNS = ("word", "words", "token", "label", "name")
KEY_COLUMN = re.compile(r"(?i:(word|token|term|name|item|node|product|sku|(.*[ _.])?id)s?)|\w+Id")
MAX_HEADING_LINES, MAX_HEADER_LENGTH = 100, 10_000

WORD_LIST_SUFFIX = ".words.txt"
LIST_NAMES, LIST_SUFFIXES = ("words", "vocab", "metadata", "meta"), (".txt", ".tsv", "")
MATRIX_NAME = re.compile(r"tensors?|vectors?|vecs?|embeddings?")

log = get_logger(__name__)


def read_word_list(location: Location) -> list[str]:
    """The lines that are not blank, or a table's words. `select_known_words` splits them."""
    name, text = get_display_name(location), read_text(location).lstrip("\n")
    lines = text.split("\n")
    if VOCABULARY_HEADER.fullmatch(lines[0].strip()):
        del lines[0]
    elif (words := _read_word_column(name, lines)) is not None:
        lines = words
    if not (lines := list(filter(None, (line.strip(SEPARATORS) for line in lines)))):
        raise W2VError(f"{name}: holds no words")
    return lines


def _read_word_column(name: str, lines: list[str]) -> list[str] | None:
    """None unless `lines` are a table whose header names a column of words or ids."""
    delimiter = max("\t,;", key=lines[0].count)
    header = split_line(lines[0][:MAX_HEADER_LENGTH], Dialect(delimiter))
    indices = range(count_index_columns(header), len(header))
    columns = [i for i in indices if KEY_COLUMN.fullmatch(header[i]) or header == ["", "0"]]
    others = [header[i] for i in indices if i not in columns]
    # Tabs also separate the words of a plain list.
    is_plain = delimiter == "\t" and not all(map(COUNT_COLUMN.fullmatch, others))
    if len(header) < 2 or not columns or is_plain:
        return None
    column, *other_columns = filter_columns(columns, lambda i: WORD_COLUMN.fullmatch(header[i]))
    if other_columns:
        raise W2VError(f"{name}: has the columns {format_cells(header)}; name the words' one word")
    dialect = detect_dialect("\n".join(lines[:SAMPLE_LINES]) + "\n", delimiter)
    words = [get_cell(cells, column) for _, cells in read_rows(lines[1:], dialect)]
    return list(map(unescape_cell, words)) if header == ["word", "count"] else words


def select_known_words(
    location: Location,
    lines: list[str],
    is_key: Callable[[str], bool],
    is_known: Callable[[str], bool] | None = None,
) -> list[str]:
    """The distinct words of `lines` that have a vector. The others are counted in a warning.

    `is_key` tells whether a word has a row. `is_known` may also accept words composed of n-grams.
    """
    name, words = get_display_name(location), dict.fromkeys(_split_lines(lines, is_key))
    has_vector = dict(zip(words, map(is_known or is_key, words), strict=True))
    unknown = [word for word in words if not has_vector[word]]
    if len(unknown) == len(words):
        raise W2VError(f"{name}: none of its words has a vector; the first is {unknown[0][:40]!r}")
    if unknown:
        message = "%s: %d of %d words have no vector, such as %r"
        log.warning(message, name, len(unknown), len(words), unknown[0])
    return [word for word in words if has_vector[word]]


def _split_lines(lines: list[str], is_key: Callable[[str], bool]) -> Iterator[str]:
    """A line or a tab-separated field that is a key is one word. Others are split at blanks."""
    if all(map(NAME_AND_COUNT.fullmatch, lines)) and not any(map(is_key, lines)):
        names = [line.rstrip("0123456789").rstrip(" \t") for line in lines]
        if is_majority(lambda name: is_key(name) or len(split_words(name)) == 1, names):
            yield from names  # a vocabulary file
            return
    cells = chain.from_iterable([line] if is_key(line) else line.split("\t") for line in lines)
    fields = [cell.strip(SEPARATORS) for cell in cells]
    has_names = any(" " in field and is_key(field) for field in fields)
    for field in filter(None, fields):
        words = split_words(field)
        # In a list of names, "soy milk" is one unknown name, and must not select "milk".
        yield from (
            [field] if is_key(field) or (has_names and not all(map(is_key, words))) else words
        )


def split_name(location: Location) -> tuple[str, str]:
    """NAME and its suffix in lower case, such as `.npy` for NAME.npy and for NAME.npy.gz."""
    name = os.fspath(location)
    name = name.partition("?")[0] if is_remote(name) else name
    stem, suffix = os.path.splitext(os.path.splitext(name)[0] if get_compressor(name) else name)
    return stem, suffix.lower()


def find_word_list(location: Location) -> str:
    """The path of the list whose name is derived from that of the matrix at `location`."""
    name, (stem, suffix) = get_display_name(location), split_name(location)
    expected_path = stem + WORD_LIST_SUFFIX
    if is_remote(location) or os.path.isfile(expected_path):
        return expected_path
    if is_stream(location):
        raise W2VError(f"{name}: holds values without words; give a file, with its words beside it")
    directory, base_name = os.path.split(stem)
    lists = list(product((*LIST_NAMES, "labels"), LIST_SUFFIXES))
    extended = [base_name + joint + "".join(parts) for parts in lists for joint in "._-"]
    # The projector's pairs, such as tensor.tsv and metadata.tsv. Labels are usually classes.
    lists = list(product(LIST_NAMES, LIST_SUFFIXES)) if MATRIX_NAME.search(base_name) else []
    replaced = [MATRIX_NAME.sub(list_name, base_name) + ending for list_name, ending in lists]
    for names in extended, replaced:
        paths = {os.path.join(directory, name) for name in names} - {os.fspath(location)}
        match sorted(filter(os.path.isfile, paths)):
            case [path]:
                return path
            case [first, second, *_]:
                raise W2VError(
                    f"{name}: its words may be in {first} or in {second};"
                    f" copy the right one to {expected_path}"
                )
    remedy = "" if suffix == ".npy" else "; if numbers are its words, name their column id"
    raise W2VError(
        f"{name}: holds values without words; list them in {expected_path}, one a line{remedy}"
    )


def read_row_words(
    location: Location, matrix_name: str, row_count: int, limit: int
) -> tuple[WordList, Counts]:
    """The first `limit` words of a matrix with `row_count` rows, and their counts if listed."""
    name, max_line_count = get_display_name(location), 2 * row_count + MAX_HEADING_LINES
    lines = list(islice(stream_lines(location), min(max_line_count, sys.maxsize)))
    words, counts = parse_row_words(lines.copy(), row_count)
    if len(words) != row_count or len(lines) == max_line_count:
        actual = f"{len(words):,} words" + " or more" * (len(lines) == max_line_count)
        raise W2VError(f"{matrix_name}: has {row_count:,} rows, but {name} has {actual}")
    log.info("%s: its words are from %s", matrix_name, name)
    return WordList(words[:limit]), None if counts is None else counts[:limit]


def parse_row_words(lines: list[str], row_count: int) -> tuple[list[str], Counts]:
    """Each line is a word, a word and its count, or a row of the projector's metadata."""
    while len(lines) > row_count and not lines[-1].strip():
        lines.pop()
    if len(lines) != row_count:
        lines = [line for line in lines if line.strip(" \t")]
    if all(line.endswith(" ") for line in lines):
        lines = [line.rstrip(" ") for line in lines]
    if all(line.startswith('"') for line in lines):  # the projector itself quotes nothing
        lines = ["\t".join(split_line(line, Dialect("\t"))) for line in lines]
    is_table, column = len(lines) > 1 and all("\t" in line for line in lines), 0
    header = lines[0].lower().split("\t" if is_table else " ") if lines else [""]
    if len(lines) != row_count and (header[0] in WORD_COLUMNS or is_table):
        column = next((header.index(name) for name in WORD_COLUMNS if name in header), 0)
        lines = lines[1:]
    if not column and (vocabulary := _parse_vocabulary(lines)):
        return vocabulary
    return [get_cell(line.split("\t"), column) for line in lines] if is_table else lines, None


def _parse_vocabulary(lines: list[str]) -> tuple[list[str], Counts] | None:
    """A vocabulary has distinct words and, after `</s>`, descending counts. "Route 9" is a name."""
    if len(lines) < 3 or not all(map(WORD_AND_COUNT.fullmatch, lines)):
        return None
    words = [line.rstrip("0123456789")[:-1] for line in lines]
    counts = [int(line[len(word) :]) for line, word in zip(lines, words, strict=True)]
    is_descending = all(count >= next_count for count, next_count in pairwise(counts[1:]))
    if not is_descending or len(set(words)) < len(words) or max(counts) >> 63:
        return None
    return words, np.array(counts, np.int64)
