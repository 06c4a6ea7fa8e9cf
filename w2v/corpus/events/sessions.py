"""Groups and sorts events with DuckDB, which spills to disk, and writes each group as a line."""

import os
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.corpus._words import WordTable
from w2v.corpus.events.reading import BATCH_ROWS, read_events
from w2v.corpus.events.times import TimeError, TimeParser
from w2v.corpus.records.fields import RecordError
from w2v.corpus.records.ids import RecordIds
from w2v.corpus.settings import CorpusSettings
from w2v.corpus.sources import Sources
from w2v.corpus.string_pool import add_pool, find_word_offsets, get_words, select_words
from w2v.corpus.tokens import ESCAPES, MARK_COUNT, parse_token
from w2v.errors import W2VError
from w2v.runtime.log import get_logger
from w2v.runtime.resources import count_allowed_cores
from w2v.runtime.threads import ThreadPool

# DuckDB spills to the temporary directory beyond this.
MEMORY_LIMIT = "1GB"
MAX_EVENTS = 2**32
# Names are numbered first, since integers sort several times as fast.
SCHEMA = pa.schema(
    dict.fromkeys(["item", "session", "position"], pa.uint32())
    | {"month_first": pa.int64(), "day_first": pa.int64(), "fraction": pa.float32()}
)

log = get_logger(__name__)


def read_sessions(
    sources: Sources, settings: CorpusSettings, ids: RecordIds | None = None
) -> Generator[tuple[bytes, bool]]:
    """Text with one line for each group, and whether its items were integers.

    The groups come in the order of their first events, and `ids` collects their names. No field
    name is part of a query.
    """
    with _connect(settings.temp_directory) as (connection, path):
        with pa.ipc.new_stream(path, SCHEMA) as writer:
            pool, time_keys, integers = _write_events(sources, settings, writer, ids)
        offsets, previous = find_word_offsets(pool), None
        with pa.OSFile(path) as file:
            events = connection.from_arrow(pa.ipc.open_stream(file))
            # `item` breaks no ties, but DuckDB sorts faster when every column is part of the key.
            events = events.order(", ".join(["session", *time_keys, "position", "item"]))
            for batch in events.select("session", "item").to_arrow_reader(BATCH_ROWS):
                sessions, items = (column.to_numpy() for column in batch.columns)
                # Each item follows a separator, which is a line end if it starts a group.
                text = bytearray(b" " + select_words(pool, items, offsets))
                is_first = np.append(sessions[0] != previous, sessions[1:] != sessions[:-1])
                lengths = offsets[items + 1] - offsets[items]
                np.frombuffer(text, np.uint8)[(np.cumsum(lengths) - lengths)[is_first]] = ord("\n")
                yield bytes(text[previous is None : -1]), integers
                previous = sessions[-1]


def _write_events(
    sources: Sources, settings: CorpusSettings, writer: Any, ids: RecordIds | None
) -> tuple[bytes, list[str], bool]:
    """Returns the pool of items, the columns that order a group, and whether items are integers."""
    tables, parser = (WordTable(), WordTable()), TimeParser()
    event_count, row_count, integers, name = 0, 0, True, ""

    def write_batch(names: list[Any], positions: Any, keys: list[Any]) -> None:
        item_ids = pool.submit(_assign_ids, tables[0], names[0])
        group_ids = _assign_ids(tables[1], names[1])
        writer.write(pa.record_batch([item_ids.result(), group_ids, positions, *keys], SCHEMA))

    with (
        closing(read_events(sources, settings)) as batches,
        ThreadPool(1, "w2v-items") as pool,
        ThreadPool(1, "w2v-events") as writer_pool,
    ):
        writing = writer_pool.submit(lambda: None)  # one batch is written while the next is read
        for name, (columns, rows) in batches:
            try:
                names, keys = _convert_batch(columns, settings, parser)
            except TimeError as error:
                position = f"{name}: row {rows[error.index] + 1:,}"
                raise W2VError(f"{position}: {settings.order_by!r} {error}") from None
            except RecordError as error:
                raise W2VError(f"{name}: {error}") from None
            start, row_count = event_count, row_count + len(rows)
            if (event_count := event_count + len(names[0])) > MAX_EVENTS:
                raise W2VError(f"{name}: there are over {MAX_EVENTS:,} events")
            if event_count > start:
                writing.result()
                positions = np.arange(start, event_count, dtype=np.uint32)
                writing = writer_pool.submit(write_batch, names, positions, keys)
                integers &= not _is_text(columns[0].type)
        writing.result()
    if skipped_count := row_count - event_count:
        log.info("Skipped %d of %d events, which have no item or group", skipped_count, row_count)
    if ids:
        indices = np.arange(MARK_COUNT, tables[1].size)
        ids.start_file(name, "group")
        ids.add(list(map(parse_token, get_words(tables[1].finish()[0], indices))))
    try:
        return tables[0].finish()[0], parser.sort_columns if settings.order_by else [], integers
    except TimeError as error:
        raise W2VError(f"{name}: in {settings.order_by!r}, {error}") from None


def _assign_ids(table: WordTable, names: Any) -> Any:
    text = _concatenate(names)
    for separator, escape in ESCAPES.items():
        if separator.encode() in text:
            names = pc.replace_substring(names, separator, escape)
    return add_pool(table, _concatenate(pc.binary_join_element_wise(names, b"", b" ")))


@contextmanager
def _connect(temp_directory: str) -> Iterator[tuple[Any, str]]:
    """A connection, and a path for the unsorted events."""
    options: dict[str, Any] = {
        "memory_limit": MEMORY_LIMIT,
        "threads": count_allowed_cores(),
        "autoinstall_known_extensions": False,
    }
    try:
        with (
            tempfile.TemporaryDirectory(prefix="w2v-", dir=temp_directory) as directory,
            duckdb.connect(config=options | {"temp_directory": directory}) as connection,
        ):
            connection.execute("SET enable_progress_bar = false")
            yield connection, os.path.join(directory, "events")
    except (duckdb.Error, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise W2VError(
            t"cannot sort the events in {temp_directory} (`temp_dir`): {cause}"
        ) from None
    except RuntimeError as error:
        raise error.__cause__ or error from None  # DuckDB wraps KeyboardInterrupt


def _concatenate(values: Any) -> bytes:
    """The bytes of an array of strings."""
    _, offsets, data = values.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[values.offset, values.offset + len(values)]]
    return bytes(data[start:stop]) if data else b""


def _is_text(kind: Any) -> bool:
    return not (pa.types.is_integer(kind) or pa.types.is_floating(kind))


def _convert_batch(
    columns: list[Any], settings: CorpusSettings, parser: TimeParser
) -> tuple[list[Any], list[Any]]:
    """The items and groups of the rows that have both, and their three keys for time."""
    names = list(map(_convert_names, columns[:2], settings.event_fields[:2], strict=True))
    times = list(map(_convert_text, columns[2:]))
    indices = pc.indices_nonzero(pc.and_(*(pc.greater(pc.binary_length(n), 0) for n in names)))
    if len(indices) < len(columns[0]):
        names, times = ([array.take(indices) for array in arrays] for arrays in (names, times))
    if not (times and len(indices)):
        return names, [pa.nulls(len(indices), kind) for kind in SCHEMA.types[-3:]]
    try:
        if (index := pc.index(pc.is_null(times[0], nan_is_null=True), True).as_py()) >= 0:
            raise TimeError(index, "is empty")
        return names, parser.convert(times[0])
    except TimeError as error:
        error.index = indices[error.index].as_py()
        raise


def _convert_text(values: Any) -> Any:
    """Any kind of text as trimmed strings, which need not be UTF-8. Other values are unchanged."""
    values = values.dictionary_decode() if pa.types.is_dictionary(values.type) else values
    if "string" in str(values.type) or "binary" in str(values.type):
        return pc.ascii_trim_whitespace(values.cast(pa.binary()).view(pa.string()))
    return values


def _convert_names(values: Any, field: str) -> Any:
    """Items or groups as bytes. pandas makes floats of the integers in a column with a null."""
    values = _convert_text(getattr(values, "storage", values))
    try:
        if pa.types.is_floating(values.type):
            values = pc.if_else(pc.is_nan(values), None, values).cast(pa.int64())
        return values.cast(pa.string()).view(pa.binary())
    except pa.ArrowException:
        raise RecordError(f"{field!r} holds {values.type}, and not names or integers") from None
