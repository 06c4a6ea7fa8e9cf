"""Moves a table between two arrays, with about one copy in memory at any time."""

import numpy as np

from cpython.ref cimport _Py_REFCNT, PyObject
from libc.string cimport memcpy
from posix.mman cimport MADV_DONTNEED, madvise

cdef size_t HUGE_PAGE_BYTES = 2 << 20


def move_table(dict owner not None, str name, target, pages):
    """Copy the rows of `owner[name]` to `target`, which replaces it. Returns the old array.

    This holds the GIL, so other threads find valid rows before and after. If nothing else refers
    to the old array, and it lies in NumPy's memory or in the mmap `pages`, its memory is released
    as the copy proceeds.
    """
    cdef float[:, :] rows = target
    array = base = owner[name]
    assert array.shape == target.shape
    # The references are `base`, its predecessor's (first that of `owner`), and first `array` too.
    while type(base) is np.ndarray and _Py_REFCNT(<PyObject*>base) == 2 + (base is array):
        base = base.base
    cdef bint is_unshared = base is None or (type(base) is memoryview and base.obj is pages)
    cdef const float[:, :] source = array
    cdef size_t stop, start = <size_t>&source[0, 0] // HUGE_PAGE_BYTES + 1
    cdef Py_ssize_t row
    for row in range(source.shape[0]):
        stop = <size_t>&source[row, 0] // HUGE_PAGE_BYTES
        if is_unshared and start < stop:
            madvise(
                <void*>(start * HUGE_PAGE_BYTES), (stop - start) * HUGE_PAGE_BYTES, MADV_DONTNEED
            )
            start = stop
        memcpy(&rows[row, 0], &source[row, 0], source.shape[1] * sizeof(float))
    owner[name] = target
    return array
