"""Selects events from regular records in Arrow, several times as fast as from Python objects."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
lazy from pyarrow import json

from w2v.corpus._token_lines import count_lines
from w2v.corpus.records.parquet import select_field

CONVERSION_ERRORS = (pa.ArrowException, OverflowError, TypeError, UnicodeError)
SCHEMA_SAMPLE_RECORDS = 1000

# An Arrow array for the item, the group and any time, and the row of the file behind each entry.
type Batch = tuple[list[Any], Any]


def select_events(records: Any, fields: Sequence[str], start: int) -> Batch | None:
    """The events of a `RecordBatch` whose first row is `start`, or None if it is irregular.

    A record whose item is a list gives an event for each entry.
    """
    try:
        selected = [select_field(records.schema.names, records.columns, field) for field in fields]
    except LookupError:
        return None
    item_counts = selected[0][1]
    if not all(counts is None or np.array_equal(counts, item_counts) for _, counts in selected):
        return None
    if item_counts is None:
        return [values for values, _ in selected], range(start, start + len(records))
    rows = np.arange(len(records)).repeat(item_counts)
    columns = [values.take(rows) if counts is None else values for values, counts in selected]
    return columns, start + rows


class JsonParser:
    """Parses JSON lines with the types that `fields` had in earlier records."""

    def __init__(self, fields: Sequence[str]) -> None:
        self._fields, self._options = fields, None
        # A dot is part of a key, or selects from an object.
        self._keys = {key for f in fields for key in accumulate(f.split("."), "{}.{}".format)}
        self.sample: list[Any] = []  # the latest records that Python's parser has read

    def parse_lines(self, text: bytes) -> Any:
        """A `RecordBatch`, or None if a line is invalid, blank or has other types."""
        with suppress(*CONVERSION_ERRORS):
            if self.sample:
                self._infer_options()
            if self._options:
                read_options = json.ReadOptions(use_threads=False, block_size=len(text))
                table = json.read_json(pa.py_buffer(text), read_options, self._options)
                if len(table) == count_lines(text):
                    return table.combine_chunks().to_batches()[0]
        return None

    def _infer_options(self) -> None:
        sample, self.sample, self._options = self.sample, [], None
        sample = sample[:: len(sample) // SCHEMA_SAMPLE_RECORDS + 1]
        records = pa.record_batch({key: [r.get(key) for r in sample] for key in self._keys})
        events = select_events(records, self._fields, 0)
        # As a float, a later integer above 2**53 would become another name.
        if events and not any(pa.types.is_floating(names.type) for names in events[0][:2]):
            self._options = json.ParseOptions(records.schema, unexpected_field_behavior="ignore")
