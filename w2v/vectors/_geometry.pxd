from cython cimport view
from libc.float cimport FLT_MIN
from libc.math cimport sqrt

cdef enum:
    LANES = 8  # separate sums, which the compiler keeps in vector registers

ctypedef const float[:, ::view.contiguous] Rows  # which may be padded


cdef inline void scale_to_unit(const float* values, float* unit, Py_ssize_t size) noexcept nogil:
    cdef float scale = invert_norm(compute_norm(values, size))
    cdef Py_ssize_t column
    for column in range(size):
        unit[column] = scale * values[column]


cdef inline void add_scaled(
    float* sums, const float* values, float weight, Py_ssize_t count
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        sums[i] += weight * values[i]


cdef inline float invert_norm(double norm) noexcept nogil:
    return 1 / norm if norm > FLT_MIN else 0


cdef inline double compute_norm(const float* values, Py_ssize_t size) noexcept nogil:
    return sqrt(compute_dot(values, values, size))


cdef inline double compute_dot(
    const float* one, const float* other, Py_ssize_t size
) noexcept nogil:
    cdef double[LANES] sums
    cdef double total = 0
    cdef Py_ssize_t group, lane, column
    for lane in range(LANES):
        sums[lane] = 0
    for group in range(size // LANES):
        for lane in range(LANES):
            sums[lane] += <double>one[group * LANES + lane] * other[group * LANES + lane]
    for column in range(size - size % LANES, size):
        total += <double>one[column] * other[column]
    for lane in range(LANES):
        total += sums[lane]
    return total
