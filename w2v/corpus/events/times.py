"""Turns the times of events, as numbers, timestamps or text, into keys that sort."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2v.corpus.events._times import extract_times_of_day

# A date with numbers alone, whose year comes first or last. The rest is a time of day.
NUMERIC_DATE = re.compile(r"(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})(?!\d),?(.*)")
TIME_OF_DAY = re.compile(r"(?i)[ T]*(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?([AP]M)? ?(\S*)")
NAMED_DATE = re.compile(r"(.*?[a-zA-Z]{3}.*?\d{4}|\d\d?-[a-zA-Z]{3}-\d\d),?(.*)")
NAMED_DATE_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
# 26/03/02 may start with the year too. That reading has no key, and only makes a column ambiguous.
DATE_ORDERS = ("month_first", "day_first", "year_first")
NUMBER, NAIVE, ZONED = "a number", "a date", "a date with a time zone"
MICROSECOND = timedelta(microseconds=1)


class TimeError(Exception):
    """An invalid time at `index` in its batch."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class TimeParser:
    """Converts batches of one column. Only the whole column tells if 02/03 starts with the day.

    So each time gets a key for either reading, and `sort_columns` finally names the right one.
    """

    def __init__(self) -> None:
        self._kind: str | None = None
        self._orders = set(DATE_ORDERS)  # those that fit every date so far
        self._ambiguous_text: str | None = None
        self._has_fractions = False

    def convert(self, times: Any) -> list[Any]:
        """The columns `month_first`, `day_first` and `fraction`, for times without nulls."""
        if pa.types.is_string(times.type):
            times = _cast_text(times)
        fraction = np.zeros(len(times), np.float32)
        if pa.types.is_string(times.type):
            month_first, day_first = self._parse_distinct(times)
        elif pa.types.is_timestamp(times.type) or pa.types.is_date(times.type):
            zone, is_fine = getattr(times.type, "tz", None), getattr(times.type, "unit", "") == "ns"
            self._require_kind(ZONED if zone else NAIVE, 0)
            if is_fine:
                month_first, nanoseconds = np.divmod(times.cast(pa.int64()).to_numpy(), 1000)
                fraction[:] = nanoseconds
            else:
                month_first = _count_microseconds(times, zone)
            day_first = month_first
        else:
            self._require_kind(NUMBER, 0)
            month_first = day_first = _split_numbers(times, fraction)
        self._has_fractions |= bool(fraction.any())
        return [month_first, day_first, fraction]

    @property
    def sort_columns(self) -> list[str]:
        """Raises `TimeError` if the dates can be read in two ways."""
        orders = self._orders - {"year_first"}
        if len(self._orders) > 1 and self._ambiguous_text:
            other = "month" if len(orders) > 1 else "year"
            first = "day" if "day_first" in orders else "month"
            raise TimeError(
                0,
                f"dates such as {self._ambiguous_text!r} may start with the {first} or with the"
                f" {other}; write them as 2026-03-02",
            )
        return [max(orders), *["fraction"] * self._has_fractions]

    def _require_kind(self, kind: str, index: int) -> None:
        if self._kind not in (None, kind):
            raise TimeError(index, f"is {kind}, and an earlier one is {self._kind}")
        self._kind = kind

    def _parse_distinct(self, times: Any) -> Any:
        """Parses only the first of the strings that differ in their time of day alone."""
        _, offset_buffer, data = times.buffers()
        text = bytearray(data or b"")
        offsets = np.frombuffer(offset_buffer, np.int32, len(times) + 1, 4 * times.offset)
        removed = extract_times_of_day(text, offsets)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
        dates = pa.Array.from_buffers(pa.binary(), len(times), buffers).dictionary_encode()
        indices, keys = dates.indices.to_numpy(), np.zeros((2, len(dates.dictionary)), np.int64)
        # The dictionary is in the order of first occurrence.
        firsts = np.maximum.accumulate(indices).searchsorted(np.arange(len(dates.dictionary)))
        for number, value in enumerate(times.view(pa.binary()).take(firsts).to_pylist()):
            try:
                keys[:, number] = self._parse_text(value.decode(errors="replace"))
            except TimeError as error:
                error.index = int(firsts[number])
                raise
        keys -= removed[firsts]
        return keys[:, indices] + removed

    def _parse_text(self, text: str) -> tuple[int, int]:
        readings = {order: _parse_date(text, order) for order in DATE_ORDERS}
        valid = {order: date for order, date in readings.items() if date}
        if valid.keys() <= {"year_first"}:
            raise TimeError(0, f"{text[:40]!r} is no date such as 2026-03-02 09:14")
        if (orders := self._orders & valid.keys()) <= {"year_first"}:
            raise TimeError(0, f"{text[:40]!r} has its day and month in another order than before")
        self._orders = orders
        if len(set(valid.values())) > 1:
            self._ambiguous_text = self._ambiguous_text or text
        zone = next(iter(valid.values())).tzinfo
        self._require_kind(ZONED if zone else NAIVE, 0)
        epoch = datetime(1970, 1, 1, tzinfo=zone and UTC)
        month_first, day_first, _ = (
            ((date or epoch) - epoch) // MICROSECOND for date in readings.values()
        )
        return month_first, day_first


def _cast_text(times: Any) -> Any:
    """Numbers or timestamps if all of `times` have one standard form, and else the text."""
    if times[0].as_buffer().to_pybytes().endswith(b" UTC"):
        times = pc.replace_substring(times, " UTC", "Z")
    for target in (pa.int64(), pa.float64(), pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        with suppress(pa.ArrowInvalid):
            times[:1].cast(target)  # a failed cast is slow, since it builds an error for each value
            return times.cast(target)
    if pc.match_substring_regex(times[:1], r"^[-+]?[\d.]+$")[0].as_py() and not _is_date(times[0]):
        index = pc.index(pc.match_substring_regex(times, r"^[-+]?\d*\.?\d*$"), False).as_py()
        raise TimeError(max(index, 0), "is not a number, and an earlier one is")
    return times


def _count_microseconds(times: Any, zone: str | None) -> Any:
    try:
        return times.cast(pa.timestamp("us", zone)).cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:  # as for PostgreSQL's date 'infinity'
        numbers = times.view(pa.int64() if times.type.bit_width == 64 else pa.int32()).to_numpy()
        raise TimeError(int(np.abs(numbers).argmax()), "is a date out of range") from None


def _is_date(text: Any) -> bool:
    return bool(NUMERIC_DATE.fullmatch(text.as_py()))


def _split_numbers(numbers: Any, fraction: Any) -> Any:
    """The whole parts as int64. The rest goes into `fraction`."""
    if pa.types.is_time(numbers.type) or pa.types.is_duration(numbers.type):
        numbers = numbers.view(pa.int64() if numbers.type.bit_width == 64 else pa.int32())
    if not (
        pa.types.is_integer(numbers.type)
        or pa.types.is_floating(numbers.type)
        or pa.types.is_decimal(numbers.type)
    ):
        raise TimeError(0, f"is {numbers.type}, and not a number or a date")
    values = (
        numbers if pa.types.is_integer(numbers.type) else numbers.cast(pa.float64())
    ).to_numpy()
    if not (is_valid := np.abs(values) < 2**63).all():
        raise TimeError(int(np.argmin(is_valid)), "is not a finite number below 2**63")
    if values.dtype.kind == "f":
        fraction[:] = values - (values := np.floor(values))
    return values.astype(np.int64, copy=False)


def _parse_date(text: str, order: str) -> datetime | None:
    """None if `text` is no valid date. `order` applies to numbers that could be in any order."""
    with suppress(ValueError):
        if match := NUMERIC_DATE.fullmatch(text):
            first, second, third = map(int, match.groups()[:3])
            if len(match[1]) == 4:
                date = datetime(first, second, third)
            elif order == "year_first":
                date = datetime.strptime("-".join(match.groups()[:3]), "%y-%m-%d")
            else:
                month, day = (first, second) if order == "month_first" else (second, first)
                century = 0 if len(match[3]) > 2 else 2000 if third < 69 else 1900
                date = datetime(century + third, month, day)
            return _add_time(date, match[4])
        if match := NAMED_DATE.fullmatch(text):
            words = " ".join(re.split(r"[-,./ ]+", match[1]))
            for date_format in NAMED_DATE_FORMATS:
                with suppress(ValueError):
                    return _add_time(datetime.strptime(words, date_format), match[2])
        return datetime.fromisoformat(text)
    return None


def _add_time(date: datetime, text: str) -> datetime:
    if not text:
        return date
    if not (match := TIME_OF_DAY.fullmatch(text)):
        raise ValueError(text)
    hour, rest, half, zone = int(match[1]), *match.groups()[1:]
    hour = hour % 12 + 12 * (half.upper() == "PM") if half and hour <= 12 else hour
    zone = "Z" if zone in ("UTC", "GMT") else zone
    return datetime.fromisoformat(f"{date.date()}T{hour:02}{rest}{zone}")
