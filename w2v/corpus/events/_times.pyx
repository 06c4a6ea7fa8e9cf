"""Separates the time of day from dates in text, so that few distinct strings remain to parse."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memchr

import numpy as np


def extract_times_of_day(uint8_t[::1] text, const int32_t[::1] offsets):
    """Round down the H:MM[:SS[.F]] in each `text[offsets[i]:offsets[i + 1]]`, in place.

    Returns the microseconds removed from each string. The hour becomes 0, 12 or 13, which keeps
    the effect of AM and PM. A part that is out of range is unchanged.
    """
    result = np.zeros(offsets.shape[0] - 1, np.int64)
    cdef int64_t[::1] microseconds = result
    cdef uint8_t* data = &text[0] if text.shape[0] else NULL
    cdef Py_ssize_t i
    with nogil:
        for i in range(microseconds.shape[0] if data else 0):
            microseconds[i] = extract_time_of_day(data + offsets[i], data + offsets[i + 1])
    return result


cdef int64_t extract_time_of_day(uint8_t* start, uint8_t* stop) noexcept nogil:
    cdef uint8_t* cursor = <uint8_t*>memchr(start, c':', stop - start)
    if not cursor or cursor - start < 3:
        return 0
    cdef uint8_t* ones = cursor - 1
    cdef uint8_t* first = ones - is_digit((ones - 1)[0])
    cdef int hour = ones[0] - c'0' + (10 * (first[0] - c'0') if first < ones else 0)
    # The offset of a time zone follows a sign.
    if not is_digit(ones[0]) or hour > 23 or (first - 1)[0] not in b" T":
        return 0
    cdef int base = min(hour, 13) if hour >= 12 else 0
    first[0] = c'0' + base // 10
    ones[0] = c'0' + base % 10
    cdef int64_t unit = 3_600_000_000, total = (hour - base) * unit
    while unit > 1_000_000 and stop - cursor >= 3 and cursor[0] == c':':
        if not (c'0' <= cursor[1] <= c'5' and is_digit(cursor[2])):
            return total
        unit //= 60
        total += unit * (10 * (cursor[1] - c'0') + cursor[2] - c'0')
        cursor[1] = cursor[2] = c'0'
        cursor += 3
    if unit == 1_000_000 and cursor < stop and cursor[0] in b".,":
        while (cursor := cursor + 1) < stop and is_digit(cursor[0]):
            unit //= 10
            total += unit * (cursor[0] - c'0')
            cursor[0] = c'0'
    return total


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return c'0' <= byte <= c'9'
