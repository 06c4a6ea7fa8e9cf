"""Reads CoNLL-style files: a token and its tag on each line, and an empty line after a sentence."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple

from w2v.errors import W2VError
from w2v.io import Location, get_display_name
from w2v.io.tables import (
    ANY_BLANKS,
    BLANKS,
    Dialect,
    Table,
    filter_columns,
    get_cell,
    is_empty_row,
    is_majority,
    parse_columns,
    split_line,
)
from w2v.runtime.log import get_logger
from w2v.tagging.bio import OUTSIDE, TAG, TaggedSentence, split_tag, unify_labels

# The columns of the token and the tag, counted from 1.
Columns = tuple[int, int]

# Wider than TAG, so that bad tags are reported and do not select another column.
LOOSE_TAG = re.compile(rf"{TAG.pattern}|[A-Z][-_].*", re.IGNORECASE)
TOKEN_NAME = re.compile(r"(token|word|form|char)s?", re.IGNORECASE)
TAG_NAME = re.compile(r"(.*[_ ])?(tags?|labels?|ner?|bio|iob2?|chunk|entity)", re.IGNORECASE)
SENTENCE_NAME = re.compile(r"sent(ence)?[ _-]?(#|id|idx|no|number)?", re.IGNORECASE)
LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(-[a-z-]+)?:")
COLUMNS_REMEDY = t"choose the columns with `columns=TOKEN TAG`"


class Layout(NamedTuple):
    token: int  # columns, counted from 0
    tag: int
    sentence: int | None  # the column of sentence ids, if there is one
    prefix: str  # of every token, as WikiANN writes `en:Paris`


def has_tag(cells: list[str]) -> bool:
    return len(cells) > 1 and any(map(TAG.fullmatch, cells))


def find_layout(table: Table, columns: Columns | None) -> Layout:
    table.skip_header(
        lambda cells: len(cells) == table.width and has_tag(cells),
        lambda cells: not (cells[1:] and any(map(TAG_NAME.fullmatch, cells))),
    )
    token, tag = parse_columns(columns, 2) if columns else _find_columns(table)
    sentence = next((index for index in table.find_columns(SENTENCE_NAME) if index != token), None)
    prefixes = {
        (LANGUAGE_PREFIX.match(get_cell(cells, token)) or [""])[0] for cells in table.sample
    }
    return Layout(token, tag, sentence, prefixes.pop() if len(prefixes) == 1 else "")


def _find_columns(table: Table) -> tuple[int, int]:
    columns = table.columns
    tag_columns = [
        index for index, cells in enumerate(columns) if is_majority(LOOSE_TAG.fullmatch, cells)
    ]
    if table.width < 3:
        return (1, 0) if tag_columns == [0] else (0, 1)
    tags = _find_tag_columns(table, tag_columns)
    if len(tags) != 1:
        raise table.create_row_error("one column of BIO tags", COLUMNS_REMEDY if tags else "")
    if len(tag_columns) > 1:
        log.info(t"{table.name}: reading the tags of column {tags[0] + 1}; see `columns`")
    token, *later_columns = filter_columns(
        [index for index in range(table.width) if index != tags[0]],
        lambda index: index in table.find_columns(TOKEN_NAME),
        lambda index: index >= table.index_count,
        lambda index: index not in tag_columns,
        lambda index: any(cell.strip("0123456789.-") for cell in columns[index]),
        # The id of a sentence or of a document stays the same from row to row.
        lambda index: len(list(groupby(columns[index]))) * 2 > len(columns[index]),
    )
    if any(_has_more_words(columns[index], columns[token]) for index in later_columns):
        raise table.create_row_error("the tokens before other columns of text", COLUMNS_REMEDY)
    return token, tags[0]


def _find_tag_columns(table: Table, tag_columns: list[int]) -> list[int]:
    """Names come before phrase chunks (CoNLL-2003), and outer spans before nested (GermEval)."""
    spans = {
        index: _get_labels(table.columns[index])
        for index in tag_columns
        if {*table.columns[index]} != {"-"}
    }

    def is_nested(inner: dict[int, str], outer: dict[int, str]) -> bool:
        is_inside = 2 * len(inner) <= len(outer) and inner.keys() <= outer.keys()
        return is_inside and not set(inner.values()).isdisjoint(outer.values())

    return filter_columns(
        list(spans),
        lambda index: {"NP", "NC"}.isdisjoint(spans[index].values()),
        lambda index: index in table.find_columns(TAG_NAME),
        lambda index: spans[index],
        lambda index: not any(is_nested(spans[index], outer) for outer in spans.values()),
    )


def _get_labels(tags: Sequence[str]) -> dict[int, str]:
    parts = ((row, split_tag(tag)) for row, tag in enumerate(tags) if TAG.fullmatch(tag))
    return {row: label.upper() for row, (position, label) in parts if position != OUTSIDE}


def _has_more_words(cells: Sequence[str], first: Sequence[str]) -> bool:
    """Whether the column `first` looks like ids or parts of speech beside the column `cells`."""

    def has_ids(column: Sequence[str]) -> bool:
        return is_majority(lambda cell: cell[-1:].isdigit(), column)

    has_words = not (has_ids(cells) or is_majority(str.isupper, cells))
    return has_words and (has_ids(first) or len(set(cells)) > 3 * len(set(first)))


Tagged = Location | Sequence[Location] | Iterable[TaggedSentence]

TAG_DELIMITERS = (",", ";", "|", "\t", ANY_BLANKS)  # blanks lose a tie, as in `soup, O`
BLANKS_DIALECT = Dialect(ANY_BLANKS, is_quoted=False)
DOCUMENT_START = "-DOCSTART-"
RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+(\t[^\t]*){9}")  # CoNLL-U's rows without a token
FORMULA_ESCAPE = re.compile(r"\\x(2b|2d|3d|40)(?=.)")  # as `w2v tag` writes a leading +, -, = or @
ROW_CACHE_SIZE = 1 << 16
# Beyond these, sentences of one token or a file of one sentence are probably malformed.
MAX_ONE_TOKEN_SENTENCES, MAX_UNDIVIDED_TOKENS = 20, 1000

log = get_logger(__name__)


def read_tagged(
    location: Location, columns: Columns | None = None, encoding: str | None = None
) -> list[TaggedSentence]:
    """The sentences of a file, with every span as a B and then Is."""
    table = Table(location, has_tag, TAG_DELIMITERS, encoding, comments=("#", DOCUMENT_START))
    table.require_rows("a token and a BIO tag, such as O or B-LABEL")
    sentences = unify_labels(_read_sentences(table, find_layout(table, columns)))
    max_length = max((len(sentence.tokens) for sentence in sentences), default=0)
    if max_length == 1 and len(sentences) > MAX_ONE_TOKEN_SENTENCES:
        raise W2VError(f"{table.name}: has an empty line after every token, not every sentence")
    if max_length > MAX_UNDIVIDED_TOKENS and len(sentences) == 1:
        log.warning("%s: has no empty lines, so %d tokens are one sentence", table.name, max_length)
    return sentences


def load_tagged_sentences(
    tagged: Tagged,
    columns: Columns | None = None,
    labels: Iterable[str] = (),
    encoding: str | None = None,
) -> list[TaggedSentence]:
    """The sentences in `tagged`, with the spelling of `labels` for labels that differ in case."""
    read = partial(read_tagged, columns=columns, encoding=encoding)
    sentences: list[TaggedSentence] = []
    for part in [tagged] if isinstance(tagged, str | os.PathLike) else tagged:
        sentences += read(part) if isinstance(part, str | os.PathLike) else [part]
    return [sentence for sentence in unify_labels(sentences, labels) if sentence.tokens]


def format_source_name(tagged: Tagged) -> str:
    parts = [tagged] if isinstance(tagged, str | os.PathLike) else tagged
    files = [get_display_name(part) for part in parts if isinstance(part, str | os.PathLike)]
    return " + ".join(files[:3] + ["..."] * (len(files) > 3)) or "the sentences"


def _read_sentences(table: Table, layout: Layout) -> Iterator[TaggedSentence]:
    parse_row = lru_cache(ROW_CACHE_SIZE)(partial(_parse_row, table, layout))  # most rows repeat
    tokens: list[str] = []
    tags: list[str] = []
    current_id = ""
    for text, _ in table.read_records():
        if (row := parse_row(text, bool(tokens))) is None:
            continue
        token, tag, sentence_id = row
        # Tables often have a sentence's id in its first row only.
        if tokens and (not token or (sentence_id and sentence_id != current_id)):
            yield TaggedSentence(tokens, tags)
            tokens, tags = [], []
        if token:
            current_id = sentence_id or current_id
            tokens.append(token)
            tags.append(tag)
    if tokens:
        yield TaggedSentence(tokens, tags)


def _parse_row(
    table: Table, layout: Layout, line: str, in_sentence: bool
) -> tuple[str, str, str] | None:
    """The token, its tag and its sentence's id. A break has no token, and a comment is None."""
    lacks_tabs = table.dialect.delimiter == "\t" and "\t" not in line.rstrip(BLANKS)
    cells = split_line(line, BLANKS_DIALECT if lacks_tabs else table.dialect)
    token, tag = get_cell(cells, layout.token), get_cell(cells, layout.tag)
    if not cells or is_empty_row(cells, table.index_count) or DOCUMENT_START in (token, cells[0]):
        return "", "", ""
    # `#` and `#hashtag` are tokens too, so a comment must not look like a row.
    is_row = (in_sentence and "\t" in line) or (TAG.fullmatch(tag) and len(cells) <= table.width)
    if (cells[0].startswith("#") and not is_row) or RANGE_OR_EMPTY_NODE.match(line):
        return None
    if table.width == 2 and line == f"  {token}" and TAG.fullmatch(token):  # as below, with spaces
        token, tag = "", token
    if not tag:
        raise table.create_error(f"{token[:40]!r} has no tag in column {layout.tag + 1}")
    # Where each character is a token, so is a space.
    if not (token := token or get_cell(re.split("[\t,;|]", line), layout.token).strip('"')[:1]):
        raise table.create_error(f"{tag[:40]!r} has no token in column {layout.token + 1}")
    try:
        split_tag(tag)
    except W2VError as error:
        raise table.create_error(error) from None
    # A space in a token shifts another column's tag into this one.
    if len(cells) > table.width > layout.tag and TAG.fullmatch(cells[-1]):
        raise table.create_error(f"has {len(cells)} columns, and most rows have {table.width}")
    if escape := FORMULA_ESCAPE.match(token):
        token = chr(int(escape[1], 16)) + token[escape.end() :]
    sentence_id = "" if layout.sentence is None else get_cell(cells, layout.sentence)
    return token.removeprefix(layout.prefix) or token, tag, sentence_id
