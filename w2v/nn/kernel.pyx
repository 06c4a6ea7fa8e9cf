# distutils: sources = csrc/neural/neural.cpp
"""The layers' compiled forward and backward passes, on whole matrices and without the GIL."""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from w2v.runtime.kernel cimport get_kernel_level


cdef extern from "neural/neural.h" nogil:
    const Kernel* w2v_get_neural_kernel(int level)


cdef enum:
    LINE_BYTES = 64


cdef const Kernel* get_kernel() except NULL:
    return w2v_get_neural_kernel(get_kernel_level())


cdef Activation get_activation(str name) except *:
    return {"linear": LINEAR, "tanh": TANH, "relu": RELU}[name]


cdef Matrix as_matrix(const float[:, :] array) noexcept:
    cdef long size = sizeof(float)
    return Matrix(
        <float*>&array[0, 0], array.shape[0], array.shape[1],
        array.strides[0] // size, array.strides[1] // size,
    )


cdef inline Matrix wrap_rows(const float* values, long rows, long columns) noexcept nogil:
    return Matrix(<float*>values, rows, columns, columns, 1)


cdef class PackedMatrix:
    """A copy of a matrix, in the layout of the right operand of `Kernel.multiply`."""

    def __init__(self, const float[:, :] matrix):
        cdef Matrix source = as_matrix(matrix)
        self.kernel, self.rows, self.columns = get_kernel(), source.rows, source.columns
        cdef long float_count = self.rows * (self.columns + self.kernel.panel_columns)
        self.memory = np.empty(float_count + LINE_BYTES, np.float32)
        cdef float* aligned = <float*>((<size_t>&self.memory[0] // LINE_BYTES + 1) * LINE_BYTES)
        with nogil:
            self.panels = self.kernel.pack(&source, aligned)

    def left_multiply(self, const float[:, :] left):
        """left @ the matrix"""
        if left.shape[1] != self.rows:
            raise ValueError(f"left has {left.shape[1]} columns, expected {self.rows}")
        product = np.empty((left.shape[0], self.columns), np.float32)
        cdef Matrix factor = as_matrix(left), result = as_matrix(product)
        with nogil:
            self.kernel.multiply(&factor, &self.panels, NULL, &result)
        return product


def gather(const float[:, ::1] rows, const int[:, ::1] indices):
    """For each row of `indices`, the sum of the `rows` at those indices."""
    cdef const Kernel* kernel = get_kernel()
    result = np.empty((indices.shape[0], rows.shape[1]), np.float32)
    cdef float[:, ::1] target = result
    cdef vector[const float*] terms
    terms.resize(indices.shape[1])
    cdef Sum row_sum = Sum(terms.data(), indices.shape[1], rows.shape[1])
    cdef long row, k
    with nogil:
        for row in range(indices.shape[0]):
            for k in range(indices.shape[1]):
                terms[k] = &rows[indices[row, k], 0]
            kernel.sum_rows(&row_sum, &target[row, 0])
    return result


def gather_backward(const float[:, ::1] gradient, const int[:, ::1] indices, long row_count):
    cdef const Kernel* kernel = get_kernel()
    result = np.zeros((row_count, gradient.shape[1]), np.float32)
    cdef float[:, ::1] target = result
    cdef long row, k, width = gradient.shape[1]
    with nogil:
        for row in range(indices.shape[0]):
            for k in range(indices.shape[1]):
                kernel.activate(LINEAR, width, &target[indices[row, k], 0], &gradient[row, 0])
    return result


def activate(str name, float[:, ::1] values, const float[::1] bias):
    """values = f(values + bias)"""
    cdef const Kernel* kernel = get_kernel()
    cdef Activation activation = get_activation(name)
    cdef long row
    with nogil:
        for row in range(values.shape[0]):
            kernel.activate(activation, values.shape[1], &values[row, 0], &bias[0])


def activate_backward(str name, const float[:, ::1] outputs, const float[:, ::1] gradient):
    """gradient * f', where f gave `outputs`"""
    cdef const Kernel* kernel = get_kernel()
    cdef Activation activation = get_activation(name)
    result = np.empty_like(outputs)
    cdef float[:, ::1] target = result
    cdef long length = outputs.shape[0] * outputs.shape[1]
    with nogil:
        kernel.activate_backward(activation, length, &outputs[0, 0], &gradient[0, 0], &target[0, 0])
    return result


def apply_dropout(const float[:, ::1] values, float rate, uint32_t seed):
    """A copy with a fraction `rate` zeroed, as `seed` selects, and the rest over 1 - rate."""
    cdef const Kernel* kernel = get_kernel()
    result = np.empty_like(values)
    cdef float[:, ::1] target = result
    cdef long length = values.shape[0] * values.shape[1]
    with nogil:
        kernel.apply_dropout(length, &values[0, 0], &target[0, 0], rate, seed)
    return result


def softmax(float[:, ::1] scores, const float[::1] bias, const int[::1] targets, float[::1] d_bias):
    """The natural log of each row's probability of its target. Overwrites `scores`.

    Unless `d_bias` is None, `scores` becomes the loss gradient, whose rows are added to `d_bias`.
    """
    cdef const Kernel* kernel = get_kernel()
    cdef long row, width = scores.shape[1]
    if targets.shape[0] != scores.shape[0]:
        raise ValueError(f"{targets.shape[0]} targets for {scores.shape[0]} rows of scores")
    for row in range(targets.shape[0]):
        if not 0 <= targets[row] < width:
            raise IndexError(f"target {targets[row]} is not one of {width} outputs")
    result = np.empty(scores.shape[0], np.float32)
    cdef float[::1] log_probs = result
    cdef float* d_sums = <float*>NULL if d_bias is None else &d_bias[0]
    with nogil:
        for row in range(scores.shape[0]):
            log_probs[row] = kernel.softmax(width, &scores[row, 0], &bias[0], targets[row], d_sums)
    return result


cdef class ClassSoftmax:
    """The second level of a two-level softmax: one small softmax within each class.

    Class k has `sizes[k]` outputs from `starts[k]` on, and the next `row_counts[k]` rows of x.
    """

    cdef const Kernel* kernel
    cdef const float[:, ::1] weights
    cdef const float[::1] bias
    cdef const int[::1] starts, sizes, row_counts
    cdef long width
    cdef object score_counts  # for each class

    def __init__(self, weights, bias, starts, sizes, row_counts):
        self.kernel, self.width = get_kernel(), weights.shape[1]
        self.weights, self.bias = weights, bias
        self.starts, self.sizes, self.row_counts = starts, sizes, row_counts
        self.score_counts = np.multiply(sizes, row_counts, dtype=np.int64)

    def predict(self, const float[:, ::1] x, const int[::1] targets):
        """The log probability of each target within its class."""
        result = np.empty(x.shape[0], np.float32)
        cdef float[::1] log_probs = result
        cdef float[::1] scores = np.empty(self.score_counts.max(initial=0), np.float32)
        cdef long k, row = 0
        with nogil:
            for k in range(self.starts.shape[0]):
                self.forward(k, &x[row, 0], &targets[row], &scores[0], &log_probs[row], NULL)
                row += self.row_counts[k]
        return result

    def compute_gradients(self, const float[:, ::1] x, const int[::1] targets):
        """The result of `predict`, then the loss gradients of x, the scores and the biases."""
        results = (
            np.empty(x.shape[0], np.float32),
            np.empty((x.shape[0], self.width), np.float32),
            np.empty(self.score_counts.sum(), np.float32),
            np.zeros(np.sum(self.sizes), np.float32),
        )
        cdef float[::1] log_probs = results[0], all_scores = results[2], d_bias = results[3]
        cdef float[:, ::1] d_x = results[1]
        buffer_size = int(np.max(self.sizes, initial=0)) * (self.width + self.kernel.panel_columns)
        cdef float[::1] buffer = np.empty(buffer_size, np.float32)
        cdef float* scores
        cdef long k, row = 0, output = 0, offset = 0
        with nogil:
            for k in range(self.starts.shape[0]):
                scores = &all_scores[offset]
                self.forward(k, &x[row, 0], &targets[row], scores, &log_probs[row], &d_bias[output])
                self.backward(k, scores, &d_x[row, 0], &buffer[0])
                row, output = row + self.row_counts[k], output + self.sizes[k]
                offset += <long>self.row_counts[k] * self.sizes[k]
        return results

    cdef void forward(
        self, long k, const float* x, const int* targets,
        float* scores, float* log_probs, float* d_bias,
    ) noexcept nogil:
        cdef long start = self.starts[k], size = self.sizes[k], row_count = self.row_counts[k], row
        cdef Matrix inputs = wrap_rows(x, row_count, self.width)
        cdef Matrix weights = wrap_rows(&self.weights[start, 0], size, self.width)
        cdef Matrix product = wrap_rows(scores, row_count, size)
        self.kernel.multiply_transposed(&inputs, &weights, &product)
        for row in range(row_count):
            log_probs[row] = self.kernel.softmax(
                size, scores + row * size, &self.bias[start], targets[row] - start, d_bias
            )

    cdef void backward(self, long k, float* d_scores, float* d_x, float* buffer) noexcept nogil:
        cdef Matrix left = wrap_rows(d_scores, self.row_counts[k], self.sizes[k])
        cdef Matrix weights = wrap_rows(&self.weights[self.starts[k], 0], self.sizes[k], self.width)
        cdef Matrix product = wrap_rows(d_x, self.row_counts[k], self.width)
        # The weights need no packing if `width` is a multiple of `panel_columns`.
        cdef Panels right = Panels(weights.values, self.width, self.kernel.panel_columns)
        if self.width % self.kernel.panel_columns:
            right = self.kernel.pack(&weights, buffer)
        self.kernel.multiply(&left, &right, NULL, &product)


cdef class Recurrence:
    """A recurrent layer's time steps. Step t of sequence k is row `starts[k] + t * direction`.

    `lengths` is sorted in descending order, so the sequences active at a step are a prefix.
    A state is a row with the output and then, in an LSTM, the cell.
    """

    cdef const Kernel* kernel
    cdef bint is_lstm
    cdef Activation activation
    cdef long units, direction
    cdef const int64_t[::1] starts, lengths
    cdef const uint8_t[::1] resets

    def __init__(self, str cell, long units, starts, lengths, long direction, resets):
        self.kernel, self.is_lstm = get_kernel(), cell == "lstm"
        self.activation = LINEAR if self.is_lstm else get_activation(cell)
        self.units, self.direction = units, direction
        self.starts, self.lengths, self.resets = starts, lengths, resets.view(np.uint8)

    cdef long count_active(self, long step) noexcept nogil:
        cdef long count = 0
        while count < self.lengths.shape[0] and self.lengths[count] > step:
            count += 1
        return count

    def forward(
        self,
        PackedMatrix weights,
        const float[::1] bias,
        float[:, ::1] gates,
        float[:, ::1] states,
        float[:, ::1] outputs,
        float[:, ::1] previous_states,
    ):
        """Advance `states` to the end. `gates` holds the input's term of the pre-activations.

        On return it holds the activations, which `backward` needs along with `previous_states`.
        """
        cdef long width = gates.shape[1], state_bytes = states.shape[1] * sizeof(float)
        cdef float[:, ::1] sums = np.empty((states.shape[0], width), np.float32)
        cdef Matrix left = Matrix(&states[0, 0], 0, self.units, states.shape[1], 1)
        cdef Matrix product = wrap_rows(&sums[0, 0], 0, width)
        cdef bint saves_states = previous_states is not None
        cdef long step, k, row
        with nogil:
            for step in range(self.lengths[0]):
                left.rows = product.rows = self.count_active(step)
                for k in range(left.rows):
                    row = self.starts[k] + step * self.direction
                    if self.resets[row]:
                        memset(&states[k, 0], 0, state_bytes)
                    if saves_states:
                        memcpy(&previous_states[row, 0], &states[k, 0], state_bytes)
                self.kernel.multiply(&left, &weights.panels, &bias[0], &product)
                for k in range(left.rows):
                    row = self.starts[k] + step * self.direction
                    self.cell_forward(&gates[row, 0], &sums[k, 0], &states[k, 0])
                    memcpy(&outputs[row, 0], &states[k, 0], self.units * sizeof(float))

    def backward(
        self,
        PackedMatrix transposed_weights,
        float[:, ::1] gates,
        const float[:, ::1] previous_states,
        const float[:, ::1] d_outputs,
    ):
        """Replace the activations in `gates` with the gradient of the pre-activations."""
        cdef long width = gates.shape[1], state_width = previous_states.shape[1]
        cdef float[:, ::1] d_states = np.zeros((len(self.lengths), state_width), np.float32)
        cdef float[:, ::1] d_sums = np.empty((len(self.lengths), width), np.float32)
        cdef Matrix left = wrap_rows(&d_sums[0, 0], 0, width)
        cdef Matrix product = Matrix(&d_states[0, 0], 0, self.units, state_width, 1)
        cdef long step, k, row
        with nogil:
            for step in reversed(range(self.lengths[0])):
                left.rows = product.rows = self.count_active(step)
                for k in range(left.rows):
                    row = self.starts[k] + step * self.direction
                    self.kernel.activate(LINEAR, self.units, &d_states[k, 0], &d_outputs[row, 0])
                    self.cell_backward(&gates[row, 0], &previous_states[row, 0], &d_states[k, 0])
                    memcpy(&d_sums[k, 0], &gates[row, 0], width * sizeof(float))
                if step:
                    self.kernel.multiply(&left, &transposed_weights.panels, NULL, &product)
                for k in range(left.rows):
                    if self.resets[self.starts[k] + step * self.direction]:
                        memset(&d_states[k, 0], 0, state_width * sizeof(float))

    cdef void cell_forward(self, float* gates, const float* recurrent, float* state) noexcept nogil:
        if self.is_lstm:
            self.kernel.lstm_forward(self.units, gates, recurrent, state)
        else:
            self.kernel.activate(self.activation, self.units, gates, recurrent)
            memcpy(state, gates, self.units * sizeof(float))

    cdef void cell_backward(
        self, float* gates, const float* previous_state, float* d_state
    ) noexcept nogil:
        if self.is_lstm:
            self.kernel.lstm_backward(self.units, gates, previous_state, d_state)
        else:
            self.kernel.activate_backward(self.activation, self.units, gates, d_state, gates)
