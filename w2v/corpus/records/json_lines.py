"""JSON lines: an object on each line."""

import codecs
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from operator import attrgetter
from typing import Any, NoReturn

lazy import msgspec

from w2v.corpus._token_lines import count_lines
from w2v.corpus.input_files import CHUNK_BYTES, OpenFile
from w2v.corpus.records.fields import (
    Batches,
    FieldReader,
    RecordError,
    Value,
    align_to_lines,
    create_field_error,
    interleave_columns,
    list_field_names,
    replace_lone_surrogates,
)
from w2v.errors import W2VError
from w2v.io.signatures import Format
from w2v.io.table_output import get_table_format

FORMAT = "JSON lines"
SAMPLE_LINES = 20
SAMPLE_BYTES = 8 << 20
# An array of objects, or an object that spans several lines.
ONE_DOCUMENT = re.compile(rb"\s*(\[\s*\{|\{)")


def refuse_json(file: OpenFile, chunks: Iterator[bytes]) -> NoReturn:
    """Refuse JSON lines for want of a field, or any other JSON with the command to convert it."""
    sample = bytearray()
    while len(sample) < SAMPLE_BYTES and sample.count(b"\n") < 2 and (chunk := next(chunks, b"")):
        sample += chunk
    records = []
    for line in islice(filter(bytes.strip, bytes(sample).splitlines()), SAMPLE_LINES):
        with suppress(RecordError):
            records.append(_parse_line(line))
    if file.format is Format.JSON_LINES:
        objects = (record for record in records if isinstance(record, dict))
        if fields := list(chain.from_iterable(map(list_field_names, objects))):
            raise create_field_error(file.name, None, fields, FORMAT)
        raise W2VError(
            t"{file.name}: holds JSON whose first line is no object of under {SAMPLE_BYTES >> 20}"
            t" MiB; put one record on each line, as `jq -c` does, and choose the text with `field`"
        )
    if document := ONE_DOCUMENT.match(sample):
        query = "'.[]'" if document[1].startswith(b"[") else "."
        raise W2VError(
            t"{file.name}: holds JSON, but not an object on each line; pipe it through"
            t" `jq -c {query}`, and choose the text with `field`"
        )
    is_nested = re.match(rb"\s*\[\s*\[", sample)
    query = "'.[] | {tokens: .}'" if is_nested else "'{tokens: .}'"
    raise W2VError(
        t"{file.name}: holds {'JSON lists' if is_nested else 'a JSON list on each line'};"
        t" pipe it through `jq -c {query}`, and add `field=tokens`"
    )


def is_json_lines(file: OpenFile, head: bytes, chunks: Iterator[bytes]) -> bool:
    """Whether a file of records that starts with `head` is JSON lines. Other JSON is refused."""
    if file.format is Format.JSON:
        refuse_json(file, chunks)
    # Invalid JSON has no signature, but its error should name the line.
    return head.lstrip().startswith(b"{") or get_table_format(file.path) in ("json", "jsonl")


def read_objects(
    chunks: Iterable[bytes], name: str, parse: Callable[[bytes], Any]
) -> Iterator[Any]:
    """For each block of lines, what `parse` returns, or if that is None a list of the records."""
    line_count = 0
    try:
        for text in align_to_lines(chunks):
            try:
                records = parse(text) or msgspec.json.Decoder().decode_lines(text)
                line_count += count_lines(text)
            except ValueError, RecursionError:
                records = []
                for line in text.splitlines():
                    if line := line.removeprefix(codecs.BOM_UTF8).strip():
                        records.append(_parse_line(line))
                    line_count += 1
            yield records
    except RecordError as error:
        raise W2VError(f"{name}: line {line_count + 1}: {error}") from None


def read_json_lines(file: OpenFile, chunks: Iterator[bytes], fields: Sequence[str]) -> Batches:
    reader = FieldReader(file.name, fields, FORMAT)
    batches = reader.require_fields(_read_batches(chunks, reader, lambda: 0))
    if not (file.start or file.stop):
        yield from batches
        return
    for _ in batches:  # every MPI rank checks the fields at the start of the file
        if not reader.missing_fields:
            break
    start = _find_line_start(file, file.start)
    stop = file.stop and _find_line_start(file, file.stop)

    def count_earlier_lines() -> int:
        return sum(map(count_lines, file.read_utf8_range(0, start)))

    yield from _read_batches(file.read_utf8_range(start, stop), reader, count_earlier_lines)


def _find_line_start(file: OpenFile, offset: int) -> int:
    """The first line start at or after `offset`."""
    file.stream.seek(max(offset - 1, 0))
    while offset and (text := file.stream.readline(CHUNK_BYTES)) and not text.endswith(b"\n"):
        pass
    return file.stream.tell()


def _read_batches(
    chunks: Iterable[bytes], reader: FieldReader, count_earlier_lines: Callable[[], int]
) -> Batches:
    line_count = 0
    try:
        for text in align_to_lines(chunks):
            try:
                columns = [_decode_column(text, field) for field in reader.fields]
            except ValueError, RecursionError:
                values: list[Value] = []
                for line in text.splitlines():
                    if line := line.removeprefix(codecs.BOM_UTF8).strip():
                        values += reader.read_values(_parse_line(line))
                    line_count += 1
                yield values
                continue
            reader.missing_fields.clear()
            line_count += len(columns[0])
            yield interleave_columns(columns)
    except RecordError as error:
        line_number = count_earlier_lines() + line_count + 1
        raise W2VError(f"{reader.name}: line {line_number}: {error}") from None


def _decode_column(text: bytes, field: str) -> list[Value]:
    """Decode `field` in many lines at once. Raises ValueError if any line is irregular."""
    records = _create_decoder(field).decode_lines(text)
    if len(records) != count_lines(text):
        raise ValueError("a line does not hold exactly one record")
    return list(map(attrgetter("value" + ".value" * field.count(".")), records))


@cache
def _create_decoder(field: str) -> msgspec.json.Decoder[Any]:
    """Raises ValueError if `field` has a backslash, a quotation mark or a control character."""
    kind: Any = str | list[str | int] | None
    for key in reversed(field.split(".")):
        kind = msgspec.defstruct("Record", [("value", kind)], rename={"value": key}, gc=False)
    return msgspec.json.Decoder(kind)


def _parse_line(line: bytes) -> Any:
    try:
        return msgspec.json.decode(line)
    except ValueError, RecursionError:
        pass
    # Python's own parser accepts what Python writes, such as NaN and lone surrogates.
    try:
        text = line.decode("utf-8", "surrogateescape")
        return json.loads(text, object_hook=replace_lone_surrogates)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise RecordError(f"is not JSON ({cause} at column {error.colno})") from None
    except ValueError, RecursionError:
        raise RecordError("is nested too deeply, or holds too long a number") from None
