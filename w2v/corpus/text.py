"""Reads plain text, records or lists of tokens as blocks of UTF-8 text that end between words."""

import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import batched, chain, cycle, groupby, islice, pairwise
from typing import Any, NamedTuple
lazy from importlib.util import find_spec

from w2v.corpus._token_lines import TokenLines
from w2v.corpus.input_files import ByteRange, OpenFile, open_files
from w2v.corpus.records.fields import (
    Batches,
    Value,
    format_field_names,
    list_field_names,
    read_mappings,
)
from w2v.corpus.settings import DEFAULT_SETTINGS, CorpusSettings
from w2v.corpus.sources import Source, Sources, resolve_sources
from w2v.corpus.tokens import MAX_WORD_BYTES, SEPARATORS, encode_text, split_words
from w2v.errors import W2VError
from w2v.io.signatures import Format
from w2v.io.table_output import get_table_format
from w2v.runtime.log import get_logger
lazy from w2v.corpus.events.sessions import read_sessions
lazy from w2v.corpus.records.delimited import read_delimited, refuse_table
lazy from w2v.corpus.records.ids import RecordIds
lazy from w2v.corpus.records.json_lines import is_json_lines, read_json_lines, refuse_json
lazy from w2v.corpus.records.parquet import read_parquet, refuse_parquet

BLOCK_BYTES = 1 << 18
SEPARATOR = re.compile(f"[{SEPARATORS}]".encode())

log = get_logger(__name__)


class Block(NamedTuple):
    text: bytes
    ends_file: bool  # if so, it ends with a line break too
    integers: bool = False  # whether it is from lists, and they have held integers
    verbatim: bool = False  # from records' lists, whose tokens are never normalised
    unread: ByteRange | None = None  # if set, `text` is empty and this holds it


def read_blocks(
    source: Source,
    settings: CorpusSettings = DEFAULT_SETTINGS,
    *,
    eager: bool = False,
    one_line_per_record: bool = False,
    allow_tables: bool = False,
    deferred: bool = False,
    ids: RecordIds | None = None,
) -> Generator[Block]:
    """The corpus in order, not yet normalised. A long line takes several blocks.

    `eager` yields lines as they arrive, so a file's last block may not be marked as such.
    `one_line_per_record` holds even for a record that is null or has line breaks.
    `allow_tables` reads a .csv or .tsv file as plain text, even if it has a header.
    `deferred` leaves most blocks of a local text file `unread`, so that threads can read them.
    `ids` collects the id of each record or group.
    """
    sources = resolve_sources(source)
    if settings.field is not None:
        should_warn, blocks = settings.normalize, _read_session_blocks(sources, settings, ids)
        if not settings.group_by:
            blocks = _read_record_blocks(sources, settings, eager, one_line_per_record, ids)
        with closing(blocks):
            for block in blocks:
                if should_warn and block.verbatim:
                    log.warning(t"`normalize` has no effect on the lists in {settings.field!r}")
                    should_warn = False
                yield block
        return
    with closing(open_files(sources, settings, eager)) as files:
        for file in files:
            yield from _read_text_blocks(file, eager, allow_tables, deferred)
    lines = TokenLines()
    for block in _split_between_words(_join_sentences(sources.sentences, lines), "the sentences"):
        yield block._replace(integers=lines.integers)


def read_records(
    sources: Sources, settings: CorpusSettings, eager: bool = False
) -> Generator[tuple[str, Batches]]:
    """Each file's name, and batches with one value for each record. Several fields are joined."""

    def join_fields(values: list[Value]) -> list[Value]:
        return list(map(_join_values, batched(values, len(settings.field_names), strict=True)))

    with closing(_read_fields(sources, settings, eager)) as files:
        for name, batches in files:
            yield name, batches if isinstance(settings.field, str) else map(join_fields, batches)


def log_skipped(counts: Counter[str], field: str | Sequence[str] | None) -> None:
    if counts["skipped"]:
        message = "Skipped %d of %d records, whose %r is empty or null"
        if not isinstance(field, str):
            message = "Skipped %d of %d values of %r, which are empty or null"
        log.info(message, counts["skipped"], counts["read"], field)


def _read_text_blocks(
    file: OpenFile, eager: bool, allow_tables: bool, deferred: bool
) -> Iterator[Block]:
    if file.format is Format.PARQUET:
        refuse_parquet(file)
    chunks = file.read_utf8(BLOCK_BYTES)
    if file.format in (Format.JSON_LINES, Format.JSON):
        refuse_json(file, chunks)
    if not allow_tables and get_table_format(file.path) in ("csv", "tsv"):
        head = next(chunks) + next(chunks, b"")
        refuse_table(head, file.name)
        chunks = chain([head], chunks)
    start = file.start
    for byte_range in file.split_ranges(BLOCK_BYTES) if deferred else ():
        yield Block(b"", ends_file=False, unread=byte_range)
        start = byte_range.stop
    if start or file.stop:
        chunks = file.read_utf8_range(start, file.stop, BLOCK_BYTES)
    yield from _split_between_words(chunks, file.name, eager, start, ends_file=not file.stop)


def _join_sentences(sentences: Iterable[Any], lines: TokenLines) -> Iterator[bytes]:
    """The sentences as chunks of text. Integers are spelled out, and white space is escaped."""
    for number, sentence in enumerate(sentences, 1):
        if type(sentence) is not list:
            _require_tokens(sentence, number)
        try:
            lines.add(sentence)
        except (TypeError, ValueError) as error:
            raise W2VError(f"sentence {number:,}: is not a list of words ({error})") from error
        if lines.integers and lines.numeral:
            raise W2VError(
                f"sentence {number:,}: some tokens are integers and some are numbers as strings,"
                f" such as {lines.numeral[:60]!r}; give all the numbers in one way"
            )
        if len(lines) >= BLOCK_BYTES:
            yield from _slice_text(lines.take())
    yield lines.take()


def _require_tokens(sentence: object, number: int) -> None:
    """Strings and records are iterable too, and would train as their letters or their keys."""
    if isinstance(sentence, (str, bytes)):
        raise W2VError(f"sentence {number:,}: is one string; give a list of its words")
    if isinstance(sentence, Mapping):
        raise W2VError(
            f"sentence {number:,}: is a record; choose the text with CorpusSettings(field=...):"
            f" {format_field_names(list_field_names(sentence))}"
        )


def _read_fields(
    sources: Sources, settings: CorpusSettings, eager: bool, ids: RecordIds | None = None
) -> Generator[tuple[str, Batches]]:
    fields = [*settings.field_names, ids.field] if ids else settings.field_names

    def take_ids(name: str, batches: Batches) -> tuple[str, Batches]:
        if ids is None:
            return name, batches
        ids.start_file(name)
        return name, (ids.take_from(values, len(fields) - 1) for values in batches)

    with closing(open_files(sources, settings, eager)) as files:
        for file in files:
            yield take_ids(file.name, _read_file_fields(file, fields))
    yield take_ids("the records", read_mappings(sources.sentences, fields))


def _read_file_fields(file: OpenFile, fields: Sequence[str]) -> Batches:
    """The content selects the format, so that pipes work too."""
    if file.format is Format.PARQUET:
        return read_parquet(file, fields)
    chunks = file.read_utf8()
    head = next(chunks)
    chunks = chain([head], chunks)
    if is_json_lines(file, head, chunks):
        return read_json_lines(file, chunks, fields)
    return iter([]) if file.start else read_delimited(chunks, file.name, fields)


def _read_session_blocks(
    sources: Sources, settings: CorpusSettings, ids: RecordIds | None
) -> Generator[Block]:
    if not (find_spec("duckdb") and find_spec("pyarrow")):
        raise W2VError(t"`group_by` needs DuckDB and pyarrow; run `pip install duckdb pyarrow`")
    with closing(read_sessions(sources, settings, ids)) as texts:
        for text, integers in islice(texts, 1):
            rest = chain.from_iterable(_slice_text(rest) for rest, _ in texts)
            for block in _split_between_words(
                chain(_slice_text(text), rest), "the events", offset=None
            ):
                yield block._replace(integers=integers, verbatim=True)


def _read_record_blocks(
    sources: Sources,
    settings: CorpusSettings,
    eager: bool,
    one_line_per_record: bool,
    ids: RecordIds | None,
) -> Generator[Block]:
    sources.records.clear()

    def convert_batch(values: list[Value], name: str) -> Iterator[Block]:
        if one_line_per_record:
            blocks = _convert_values(list(map(_remove_line_breaks, values)), name)
            return _join_lines(blocks, len(settings.field_names))
        lines = [
            value for value in values if value and not (type(value) is str and value.isspace())
        ]
        sources.records.update(read=len(values), skipped=len(values) - len(lines))
        return _convert_values(lines, name)

    with closing(_read_fields(sources, settings, eager, ids)) as files:
        for name, batches in files:
            blocks = chain.from_iterable(convert_batch(values, name) for values in batches)
            if eager:
                yield from blocks
                continue
            for block, next_block in pairwise(chain(blocks, [None])):
                assert block
                yield block._replace(ends_file=next_block is None)
    if not sources.is_partition:
        log_skipped(sources.records, settings.field)


def _remove_line_breaks(value: Value) -> Value:
    return value.replace("\n", " ").replace("\r", " ") if isinstance(value, str) else value or ""


def _join_lines(blocks: Iterator[Block], line_count: int) -> Iterator[Block]:
    """Make one line of every `line_count` lines."""
    line_ends = cycle([b" "] * (line_count - 1) + [b"\n"])
    for block in blocks:
        text = (
            re.sub(b"\n", lambda _: next(line_ends), block.text) if line_count > 1 else block.text
        )
        yield block._replace(text=text)


def _join_values(values: Iterable[Value]) -> Value:
    """One text, or one list of tokens if any value is a list."""
    parts: list[Any] = list(filter(None, values))
    if all(isinstance(part, str) for part in parts):
        return "\n".join(parts)
    return [*chain.from_iterable(split_words(p) if isinstance(p, str) else p for p in parts)]


def _convert_values(values: list[Any], name: str) -> Iterator[Block]:
    for kind, run in groupby(values, type):
        if issubclass(kind, str):
            block = Block(encode_text("\n".join([*run, ""])), ends_file=False)
        else:
            lines = TokenLines()
            try:
                for tokens in run:
                    lines.add(tokens)
            except ValueError as error:
                raise W2VError(f"{name}: a list holds an invalid token ({error})") from error
            block = Block(lines.take(), ends_file=False, integers=lines.integers, verbatim=True)
        if len(block.text) <= MAX_WORD_BYTES:
            yield block
            continue
        for part in _split_between_words(
            _slice_text(block.text), name, offset=None, ends_file=False
        ):
            yield block._replace(text=part.text)


def _slice_text(text: bytes) -> Iterator[bytes]:
    return (text[start : start + BLOCK_BYTES] for start in range(0, len(text), BLOCK_BYTES))


def _split_between_words(
    chunks: Iterable[bytes],
    name: str,
    eager: bool = False,
    offset: int | None = 0,  # in the file, or None for the text of records
    ends_file: bool = True,
) -> Iterator[Block]:
    # Text stays pending until more follows it, so the last block is known and never empty.
    pending, position = b"", 0
    for chunk in filter(None, chunks):
        is_inside_crlf = pending[-1:] + chunk[:1] == b"\r\n"
        end = 1 + _find_last_separator(pending, len(pending) - is_inside_crlf)
        if end:
            yield Block(pending[:end], ends_file=False)
        pending, position = pending[end:] + chunk, position + end
        if len(pending) > MAX_WORD_BYTES and not SEPARATOR.search(pending, 0, MAX_WORD_BYTES + 1):
            word = "a word" if offset is None else f"the word at byte {offset + position:,}"
            raise W2VError(f"{name}: {word} is longer than 1 MiB; put spaces between the words")
        if eager and pending.endswith(b"\n"):
            yield Block(pending, ends_file=False)
            pending, position = b"", position + len(pending)
    if pending:
        needs_line_end = ends_file and not pending.endswith((b"\n", b"\r"))
        yield Block(pending + b"\n" * needs_line_end, ends_file)


def _find_last_separator(text: bytes, end: int) -> int:
    last = -1
    for separator in SEPARATORS.encode():
        last = max(last, text.rfind(separator, last + 1, end))
    return last
