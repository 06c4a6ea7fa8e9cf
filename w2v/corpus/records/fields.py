"""The values that a field may hold, and their look-up in JSON objects and Python mappings."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import batched, chain
from typing import Any, Final
lazy import difflib

import numpy as np
lazy import pyarrow as pa

from w2v.corpus.tokens import LONE_SURROGATE
from w2v.errors import W2VError, truncate_text

# Text, a line of tokens, or nothing.
type Value = str | Sequence[str | int] | None
# A batch holds whole records, each as one value for each selected field.
type Batches = Iterator[list[Value]]

MISSING: Final = object()
MAX_RECORD_BYTES = 256 << 20
# Writers such as Spark omit a null field, so a field is missing only after this many records.
MAX_SEARCHED_RECORDS = 100_000
MAX_LISTED_RECORDS = 100
MAX_LISTED_FIELDS = 40
MAX_LISTED_DEPTH = 4
BATCH_RECORDS = 1024
TYPE_NAMES = frozendict(
    {bool: "true or false", int: "a number", float: "a number", dict: "an object", list: "a list"}
)


class RecordError(Exception):
    """An invalid record. The reader that catches it adds the file and the position."""


class IdField(str):
    """The name of a field of ids, whose values may be integers, UUIDs or dates as well as text."""


class FieldReader:
    """Reads fields from records that each name their own, and tracks which have occurred."""

    def __init__(self, name: str, fields: Sequence[str], format_name: str) -> None:
        self.name, self.fields, self._format_name = name, fields, format_name
        self.missing_fields = set(fields)
        self._other_fields: list[str] = []
        self._listed_count = 0

    def read_values(self, record: Any) -> list[Value]:
        if not isinstance(record, Mapping):
            raise RecordError("is not an object with fields")
        values = []
        for field in self.fields:
            if (value := find_value(record, field)) is not MISSING:
                self.missing_fields.discard(field)
            values.append(convert_value(value, field))
        if self.missing_fields and self._listed_count < MAX_LISTED_RECORDS:
            self._other_fields += list_field_names(record)
            self._listed_count += 1
        return values

    def require_fields(self, batches: Batches) -> Batches:
        """Yield `batches`, and raise if a field occurs in none of the first records.

        Nothing is yielded before some field and any id have occurred, so a wrong name gives no
        results.
        """
        value_count, pending = 0, []
        for batch in batches:
            pending.append(batch)
            value_count += len(batch)
            lacks_id = any(isinstance(field, IdField) for field in self.missing_fields)
            if len(self.missing_fields) < len(self.fields) and not lacks_id:
                yield from pending
                pending.clear()
            if self.missing_fields and value_count >= MAX_SEARCHED_RECORDS * len(self.fields):
                break
        if value_count and self.missing_fields:
            field = min(self.missing_fields, key=self.fields.index)
            raise create_field_error(self.name, field, self._other_fields, self._format_name)


def read_mappings(records: Iterable[Any], fields: Sequence[str]) -> Batches:
    reader = FieldReader("the corpus", fields, "records")

    def read_record(number: int, record: Any) -> list[Value]:
        try:
            return reader.read_values(record)
        except RecordError as error:
            raise W2VError(f"record {number:,}: {error}") from None

    rows = (read_record(number, record) for number, record in enumerate(records, 1))
    batches = batched(rows, BATCH_RECORDS, strict=False)
    return reader.require_fields(list(chain.from_iterable(batch)) for batch in batches)


def interleave_columns(columns: list[list[Value]]) -> list[Value]:
    """The batch that has these values for each field."""
    if len(columns) == 1:
        return columns[0]
    return list(chain.from_iterable(zip(*columns, strict=True)))


def find_value(record: Mapping[Any, Any], field: str) -> Any:
    """The field's value, or MISSING. A dot is part of a key, or selects from an object.

    From a list of objects it selects a list, with None where an object lacks the key.
    """
    result = MISSING
    for end in (dot.start() for dot in re.finditer(r"\.", field)) if "." in field else ():
        parent = record.get(field[:end], MISSING)
        value = _find_child(parent, field[end + 1 :])
        if value is None or parent is None:
            result = None
        elif value is not MISSING:
            return value
    return record.get(field, result)


def _find_child(parent: Any, field: str) -> Any:
    if isinstance(parent, Mapping):
        return find_value(parent, field)
    if not isinstance(parent, list | tuple | np.ndarray):
        return MISSING
    if "." not in field and {dict}.issuperset(map(type, parent)):
        values = [item.get(field, MISSING) for item in parent]
    else:
        values = [_find_child(item, field) for item in parent]
    if all(value is MISSING for value in values):
        return MISSING
    if {str, int}.issuperset(map(type, values)):
        return values
    lists = (value if isinstance(value, list) else [value] for value in values)
    return [None if value is MISSING else value for value in chain.from_iterable(lists)]


def convert_value(value: Any, field: str) -> Value:
    """`value` as text or tokens. NaN, which pandas has for a missing value, counts as null."""
    if isinstance(value, str | None):
        return value
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, np.ndarray):  # as pandas has the lists of a Parquet file
        return convert_value(value.tolist(), field)
    if isinstance(value, list | tuple):
        if {str, int}.issuperset(map(type, value)):
            return value
        if isinstance(value[0], Mapping):
            return convert_value(value[0], field)  # which names the fields to choose from
        return [_convert_token(item, field) for item in value if not _is_null(item)]
    if value is MISSING or _is_null(value):
        return None
    if isinstance(value, Mapping):
        names = format_field_names(list_field_names(value, f"{field}."))
        raise RecordError(f"{field!r} holds an object; choose one of its fields: {names}")
    if isinstance(field, IdField):
        converted: Value = _convert_id(value, field)  # only `RecordIds` sees an integer
        return converted
    raise RecordError(f"{field!r} holds {_describe_type(value)}, not text or a list of tokens")


def _convert_id(value: Any, field: str) -> Any:
    """pandas makes floats of integers, which identify them only below 2**53."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, bool | float):
        raise RecordError(f"{field!r} holds {value!r}, but an id is a string or an integer")
    return value if isinstance(value, int) else str(value)


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and value != value)


def _convert_token(item: Any, field: str) -> str | int:
    if isinstance(item, bytes):
        return item.decode("utf-8", "surrogateescape")
    if isinstance(item, str | int | np.integer) and not isinstance(item, bool):
        return item if isinstance(item, str) else int(item)
    kind = "a fraction" if isinstance(item, float) else _describe_type(item)
    raise RecordError(f"the list in {field!r} holds {kind}, but a token is a string or an integer")


def _describe_type(value: Any) -> str:
    return TYPE_NAMES.get(type(value), f"a {type(value).__name__}")


def format_uuids(values: Any) -> Any:
    """An Arrow array of UUIDs as their usual text. Any other array is unchanged."""
    if not isinstance(values.type, pa.UuidType):
        return values
    data = values.storage.buffers()[1].slice(16 * values.offset, 16 * len(values))
    digits = np.frombuffer(data.hex().lower(), np.uint8).reshape(-1, 32)
    text = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).view("S36").ravel()
    return pa.array(text, mask=np.asarray(values.is_null())).cast(pa.string())


def replace_lone_surrogates(value: Any) -> Any:
    """Replace them in a parsed string, list or object, apart from the objects inside it."""
    match value:
        case str():
            return LONE_SURROGATE.sub("\N{REPLACEMENT CHARACTER}", value)
        case list():
            return list(map(replace_lone_surrogates, value))
        case dict():
            return {
                key: item if isinstance(item, dict) else replace_lone_surrogates(item)
                for key, item in value.items()
            }
    return value


def list_field_names(record: Mapping[Any, Any], prefix: str = "") -> Iterator[str]:
    for key, value in record.items():
        if not isinstance(key, str):  # a field is selected by a string
            continue
        if isinstance(value, list) and value and isinstance(value[0], Mapping):
            value = value[0]
        if isinstance(value, Mapping) and value and prefix.count(".") < MAX_LISTED_DEPTH:
            yield from list_field_names(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def format_field_names(fields: Iterable[str]) -> str:
    names = [truncate_text(name, 200) for name in dict.fromkeys(fields) if name]
    omitted_count = len(names) - MAX_LISTED_FIELDS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(names[:MAX_LISTED_FIELDS]) + suffix or "none"


def create_field_error(
    name: str, field: str | None, fields: Iterable[str], format_name: str
) -> W2VError:
    """The error for a file of records with these `fields`, if `field` is None or is not one."""
    fields = list(fields)
    if field is not None and len(fields) > MAX_LISTED_FIELDS:
        fields[:0] = difflib.get_close_matches(field, fields, 1)
    names = format_field_names(fields)
    if field is None:
        return W2VError(t"{name}: holds {format_name}; choose the text with `field`: {names}")
    return W2VError(
        f"{name}: has no field {field!r}; read as {format_name}, its fields are: {names}"
    )


def create_size_error() -> RecordError:
    return RecordError(f"is longer than {MAX_RECORD_BYTES >> 20} MiB, the limit for a record")


def align_to_lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same bytes in chunks that end with a line end."""
    pending: list[bytes | memoryview] = []
    size = 0
    for chunk in chunks:
        # A CR at the very end may be half of a CRLF.
        if end := 1 + chunk.rfind(b"\n") or 1 + chunk.rfind(b"\r", 0, -1):
            yield b"".join([*pending, memoryview(chunk)[:end]])
            pending, size = [], 0
        pending.append(chunk[end:])
        if (size := size + len(chunk) - end) > MAX_RECORD_BYTES:
            raise create_size_error()
    if size:
        yield b"".join([*pending, b"\n"])
