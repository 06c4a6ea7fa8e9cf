# distutils: sources = csrc/search/search.cpp
"""Scans of rows for a few query vectors, where BLAS would spend longer on repacking the rows."""

from libc.float cimport FLT_EPSILON, FLT_MAX
from libc.math cimport INFINITY, fabs, rint, sqrt
from libc.stdint cimport INT16_MAX, INT32_MAX, int8_t, int16_t, int32_t, int64_t
from libcpp.queue cimport priority_queue
from libcpp.vector cimport vector

import numpy as np

from w2v.runtime.kernel cimport get_kernel_level
from w2v.vectors._geometry cimport Rows, invert_norm


cdef extern from "search/search.h" nogil:
    enum:
        LARGEST_CODE "W2V_LARGEST_CODE"
    ctypedef struct Kernel "w2v_search_kernel":
        void (*dots)(
            const float*, long, const float*, long, long, long, float*, float*
        ) noexcept nogil
        float (*quantize)(const float*, float, long, int8_t*) noexcept nogil
        void (*code_dots)(const int16_t*, const int8_t*, long, long, int32_t*) noexcept nogil
        double (*squares)(const void*, long) noexcept nogil
    const Kernel* w2v_search_kernel_at(int level)

cdef float MIN_CHECKSUM = 1e-30  # smaller squares underflow in float32


def compute_dot_products(
    const float[:, ::1] vectors, Rows rows, float[::1] checksums=None, float[::1] scales=None
):
    """`vectors @ rows.T`. With `checksums`, the same pass brings the inverse norms up to date.

    A checksum is a row's squared norm in float32. Where it has changed, the row's entry in `scales`
    is recomputed in float64, so the scores have the same bits as with cached norms.
    """
    result = np.empty((vectors.shape[0], rows.shape[0]), np.float32)
    cdef Py_ssize_t row, count = rows.shape[0], size = rows.shape[1]
    if not count:
        return result
    cdef float[:, ::1] products = result
    cdef vector[float] squares = vector[float](0 if checksums is None else count)
    cdef long stride = rows.strides[0] // <long>sizeof(float)
    cdef const Kernel* kernel = w2v_search_kernel_at(get_kernel_level())
    with nogil:
        kernel.dots(
            &vectors[0, 0], vectors.shape[0], &rows[0, 0], stride, count, size, &products[0, 0],
            squares.data() if squares.size() else NULL,
        )
        for row in range(<Py_ssize_t>squares.size()):
            if squares[row] != checksums[row] or not MIN_CHECKSUM < squares[row] < FLT_MAX:
                scales[row] = invert_norm(sqrt(kernel.squares(&rows[row, 0], size)))
                checksums[row] = squares[row]
    return result


def measure_rows(Rows rows, double[::1] norms):
    cdef Py_ssize_t row
    cdef const Kernel* kernel = w2v_search_kernel_at(get_kernel_level())
    with nogil:
        for row in range(rows.shape[0]):
            norms[row] = sqrt(kernel.squares(&rows[row, 0], rows.shape[1]))


def measure_binary_rows(
    const unsigned char[::1] data, const int64_t[:, ::1] spans, double[::1] norms, long size
):
    """Like `measure_rows`, for rows that lie between the words of a binary file."""
    cdef Py_ssize_t row
    cdef const Kernel* kernel = w2v_search_kernel_at(get_kernel_level())
    with nogil:
        for row in range(spans.shape[0]):
            norms[row] = sqrt(kernel.squares(&data[spans[row, 0]], size))


def quantize_rows(Rows rows, const float[::1] scales, int8_t[:, ::1] codes, float[::1] steps):
    """Each row times its scale is then its codes times its step, to within half a step."""
    cdef Py_ssize_t row
    cdef const Kernel* kernel = w2v_search_kernel_at(get_kernel_level())
    with nogil:
        for row in range(rows.shape[0]):
            steps[row] = kernel.quantize(&rows[row, 0], scales[row], rows.shape[1], &codes[row, 0])


def filter_candidates(
    const float[::1] query, const int8_t[:, ::1] codes, const float[::1] steps, top
):
    """The rows that may have one of the `top` highest products, given the error of their codes."""
    cdef Py_ssize_t count = codes.shape[0], width = codes.shape[1], row, output_count = 0
    cdef vector[int16_t] rounded = vector[int16_t](width)
    cdef float error = quantize_query(query, rounded), floor = -INFINITY
    cdef vector[int32_t] products = vector[int32_t](count)
    # The `top` highest lower bounds of the products, negated to put the lowest first.
    cdef priority_queue[float] lower_bounds
    for _ in range(top):
        lower_bounds.push(INFINITY)
    result = np.empty(count, np.int64)
    cdef int64_t[::1] rows = result
    cdef const Kernel* kernel = w2v_search_kernel_at(get_kernel_level())
    with nogil:
        kernel.code_dots(rounded.data(), &codes[0, 0], count, width, products.data())
        for row in range(count):
            if (products[row] + error) * steps[row] >= floor:
                rows[output_count] = row
                output_count += 1
                lower_bounds.push((error - products[row]) * steps[row])
                lower_bounds.pop()
                floor = -lower_bounds.top()
        count, output_count = output_count, 0
        for row in range(count):
            rows[output_count] = rows[row]
            output_count += (products[rows[row]] + error) * steps[rows[row]] >= floor
    return result[:output_count].copy()


cdef float quantize_query(const float[::1] query, vector[int16_t]& rounded) noexcept:
    """Scale the query to integers. Returns a bound on the error of its product with codes."""
    cdef Py_ssize_t size = query.shape[0], column
    cdef double max_value = 0, total = 0, code
    cdef double limit = min(INT16_MAX, INT32_MAX // (LARGEST_CODE * size))
    for column in range(size):
        max_value = max(max_value, fabs(query[column]))
    for column in range(size):
        code = rint(query[column] * limit / max_value) if max_value else 0
        rounded[column % 2 * (rounded.size() // 2) + column // 2] = <int16_t>code
        total += fabs(code) + 0.5
    # Half a step in each code, the exact search's own rounding, and the query's.
    return total * (0.5 + LARGEST_CODE * (size + 8) * FLT_EPSILON) + 0.5 * LARGEST_CODE * size
