"""A parameter's gradient as the list of terms that the tapes recorded.

The terms are summed one segment at a time as they are read, which is faster than storing the sum.
"""

from libc.stdint cimport int64_t
from libcpp.algorithm cimport stable_sort
from libcpp.vector cimport vector

from w2v.nn.kernel cimport AdamStep, Kernel, Matrix, PackedMatrix, Panels, Sum, get_kernel

cdef enum:
    BLOCK_VALUES = 1 << 13


# The gradient of the rows from `start` to `stop`: `values`, or if that is NULL, left @ right.
cdef struct Range:
    long start, stop
    const float* values
    Matrix left
    Panels right


# Rows of one block that the same ranges cover. Those are listed from `covering[first]` on.
cdef struct Segment:
    long start, rows, first, count


# A thread's buffers for the sum over one segment.
cdef struct Scratch:
    Sum sum
    vector[const float*] terms
    vector[float] products


cdef Matrix NO_MATRIX = Matrix(NULL, 0, 0, 0, 0)
cdef Panels NO_PANELS = Panels(NULL, 0, 0)


cdef bint has_lower_start(const Range& a, const Range& b) noexcept nogil:
    return a.start < b.start


cdef class Gradient:
    cdef const Kernel* kernel
    cdef long rows, width, block_rows  # blocks are assigned to threads round-robin
    cdef list owners  # of the memory that the ranges point to
    cdef vector[Range] ranges
    cdef vector[Segment] segments
    cdef vector[Range*] covering

    def __init__(self, terms, long rows, long width):
        self.kernel, self.owners = get_kernel(), list(terms)
        self.rows, self.width, self.block_rows = rows, width, max(1, BLOCK_VALUES // width)
        for starts, stops, values, factors in terms:
            if factors is None:
                self.add_values(starts, stops, values)
            elif len(starts):
                self.add_products(starts, stops, values, factors.counts, PackedMatrix(factors.rows))
        with nogil:
            stable_sort(self.ranges.begin(), self.ranges.end(), &has_lower_start)
            self.find_segments()

    cdef add_values(
        self, const int64_t[::1] starts, const int64_t[::1] stops, const float[::1] values
    ):
        cdef long k, offset = 0
        for k in range(starts.shape[0]):
            offset = self.add_range(starts[k], stops[k], self.width, values, offset)

    cdef add_products(
        self,
        const int64_t[::1] starts,
        const int64_t[::1] stops,
        const float[::1] scales,
        const int[::1] counts,
        PackedMatrix factors,
    ):
        cdef Panels right = factors.panels
        cdef Range* added
        cdef long k, rows, offset = 0
        self.owners.append(factors)
        for k in range(starts.shape[0]):
            offset = self.add_range(starts[k], stops[k], counts[k], scales, offset)
            added, rows = &self.ranges.back(), stops[k] - starts[k]
            added.left = Matrix(<float*>added.values, rows, counts[k], 1, rows)
            added.values = NULL
            added.right = right
            right.values += counts[k] * right.row_stride

    cdef long add_range(
        self, long start, long stop, long row_size, const float[::1] values, long offset
    ) except -1:
        """Append a range whose values start at `offset`. Return the offset of the next."""
        cdef long end_offset = offset + (stop - start) * row_size
        if not (0 <= start < stop <= self.rows and end_offset <= values.shape[0]):
            raise IndexError(f"gradient rows {start} to {stop} exceed the parameter or the values")
        self.ranges.push_back(Range(start, stop, &values[offset], NO_MATRIX, NO_PANELS))
        return end_offset

    cdef int find_segments(self) except -1 nogil:
        cdef vector[Range*] active
        cdef size_t next_range = 0, k, active_count
        cdef long start = 0, stop
        while next_range < self.ranges.size() or not active.empty():
            if active.empty():
                start = self.ranges[next_range].start
            while next_range < self.ranges.size() and self.ranges[next_range].start == start:
                active.push_back(&self.ranges[next_range])
                next_range += 1
            stop = (start // self.block_rows + 1) * self.block_rows
            if next_range < self.ranges.size():
                stop = min(stop, self.ranges[next_range].start)
            for k in range(active.size()):
                stop = min(stop, active[k].stop)
            self.segments.push_back(
                Segment(start, stop - start, self.covering.size(), active.size())
            )
            active_count = 0
            for k in range(active.size()):
                self.covering.push_back(active[k])
                active[active_count] = active[k]
                active_count += active[k].stop > stop
            active.resize(active_count)
            start = stop
        return 0

    cdef int collect_terms(self, const Segment& segment, Scratch& scratch) except -1 nogil:
        cdef long k, width = self.width, length = segment.rows * width
        cdef Range* source
        cdef Matrix left, product
        scratch.terms.resize(segment.count)
        if scratch.products.size() < <size_t>(segment.count * length):
            scratch.products.resize(segment.count * length)
        for k in range(segment.count):
            source = self.covering[segment.first + k]
            if source.values:
                scratch.terms[k] = source.values + (segment.start - source.start) * width
                continue
            left = source.left
            left.values, left.rows = left.values + (segment.start - source.start), segment.rows
            product = Matrix(&scratch.products[k * length], segment.rows, width, width, 1)
            self.kernel.multiply(&left, &source.right, NULL, &product)
            scratch.terms[k] = product.values
        scratch.sum = Sum(scratch.terms.data(), segment.count, length)
        return 0

    def compute_squared_norm(self, long partition, long partition_count):
        """The squared norm of the rows in one of `partition_count` partitions."""
        cdef double total = 0
        cdef Segment segment
        cdef Scratch scratch
        with nogil:
            for segment in self.segments:
                if segment.start // self.block_rows % partition_count == partition:
                    self.collect_terms(segment, scratch)
                    total += self.kernel.squared_norm(&scratch.sum)
        return total

    def apply(
        self, AdamStep step, float[::1] values, float[:, ::1] moments,
        long partition, long partition_count,
    ):
        """Apply an Adam step to one partition of the rows. Rows without a term are unchanged."""
        cdef Segment segment
        cdef Scratch scratch
        cdef long offset
        with nogil:
            for segment in self.segments:
                if segment.start // self.block_rows % partition_count == partition:
                    self.collect_terms(segment, scratch)
                    offset = segment.start * self.width
                    self.kernel.apply_adam(
                        &step, &scratch.sum,
                        &values[offset], &moments[0, offset], &moments[1, offset]
                    )
