// The C interface of the neural kernels. Rows have any length and alignment.
#pragma once

#include <stdint.h>

typedef enum { W2V_LINEAR, W2V_TANH, W2V_RELU } w2v_activation;

typedef struct {
    float *values;
    long rows, columns;
    long row_stride, column_stride;  // in floats
} w2v_matrix;

// The right operand of a product, as panels of `panel_columns` columns.
typedef struct {
    const float *values;
    long row_stride, panel_stride;
} w2v_panels;

// Rows of the same `length`, which a kernel sums as it reads them.
typedef struct {
    const float *const *terms;
    long count, length;
} w2v_sum;

typedef struct {
    float scale;         // multiplies the gradient first
    float beta1, beta2;  // the decay rates of the two moments
    float rate;
    float decay_factor;  // multiplies the values, for weight decay
} w2v_adam_step;

typedef struct {
    int panel_columns;
    // Copies a matrix so that each panel is contiguous, and pads the last with zeros.
    w2v_panels (*pack)(const w2v_matrix *right, float *memory);
    // result = left * right + bias. The rows of `result` are contiguous, and `bias` may be null.
    void (*multiply)(const w2v_matrix *left, const w2v_panels *right, const float *bias,
                     const w2v_matrix *result);
    // result = left * transpose(right), all with contiguous rows
    void (*multiply_transposed)(const w2v_matrix *left, const w2v_matrix *right,
                                const w2v_matrix *result);
    // values = f(values + addend)
    void (*activate)(w2v_activation, long length, float *values, const float *addend);
    // result = gradient * f', where f gave `outputs`
    void (*activate_backward)(w2v_activation, long length, const float *outputs,
                              const float *gradient, float *result);
    // `gates` holds the input, forget, candidate and output gates. On entry it holds the input's
    // term of their pre-activations, and on return their activations. `state` is output, then cell.
    void (*lstm_forward)(long units, float *gates, const float *recurrent_part, float *state);
    // Replaces the activations in `gates` with the gradient of the pre-activations, and the cell's
    // half of `d_state` with the gradient of the previous cell.
    void (*lstm_backward)(long units, float *gates, const float *previous_state, float *d_state);
    // The same seed zeroes the same indices.
    void (*apply_dropout)(long length, const float *values, float *result, float rate,
                          uint32_t seed);
    // The log of softmax(scores + bias)[target]. Unless `d_bias` is null, `scores` is replaced with
    // the gradient of the cross-entropy, which is also added to `d_bias`.
    float (*softmax)(long length, float *scores, const float *bias, long target, float *d_bias);
    void (*sum_rows)(const w2v_sum *, float *result);
    float (*squared_norm)(const w2v_sum *);
    void (*apply_adam)(const w2v_adam_step *, const w2v_sum *, float *values,
                       float *means, float *squares);
} w2v_neural_kernel;

// The kernel for a level of processor.h.
const w2v_neural_kernel *w2v_get_neural_kernel(int level);
