from libc.stdint cimport uint32_t


cdef extern from "neural/neural.h" nogil:
    ctypedef enum Activation "w2v_activation":
        LINEAR "W2V_LINEAR"
        TANH "W2V_TANH"
        RELU "W2V_RELU"

    ctypedef struct Matrix "w2v_matrix":
        float* values
        long rows, columns, row_stride, column_stride

    ctypedef struct Panels "w2v_panels":
        const float* values
        long row_stride, panel_stride

    ctypedef struct Sum "w2v_sum":
        const float** terms
        long count, length

    ctypedef struct AdamStep "w2v_adam_step":
        float scale, beta1, beta2, rate, decay_factor

    ctypedef struct Kernel "w2v_neural_kernel":
        int panel_columns
        Panels (*pack)(const Matrix* right, float* memory) noexcept nogil
        void (*multiply)(const Matrix*, const Panels*, const float*, const Matrix*) noexcept nogil
        void (*multiply_transposed)(const Matrix*, const Matrix*, const Matrix*) noexcept nogil
        void (*activate)(Activation, long, float* values, const float* addend) noexcept nogil
        void (*activate_backward)(
            Activation, long, const float* outputs, const float* gradient, float* result
        ) noexcept nogil
        void (*lstm_forward)(long, float* gates, const float*, float* state) noexcept nogil
        void (*lstm_backward)(long, float* gates, const float*, float* d_state) noexcept nogil
        void (*apply_dropout)(long, const float*, float*, float, uint32_t seed) noexcept nogil
        float (*softmax)(long, float*, const float* bias, long target, float* d_bias) noexcept nogil
        void (*sum_rows)(const Sum*, float* result) noexcept nogil
        float (*squared_norm)(const Sum*) noexcept nogil
        void (*apply_adam)(const AdamStep*, const Sum*, float*, float*, float*) noexcept nogil


cdef const Kernel* get_kernel() except NULL


cdef class PackedMatrix:
    cdef const Kernel* kernel
    cdef long rows, columns
    cdef float[::1] memory
    cdef Panels panels
