// The kernel for one instruction set. The enclosing namespace defines LANES and REGISTERS.

#include "../simd.h"

#include "spans.h"

#include "elementwise.h"
#include "multiply.h"
#include "sums.h"

constexpr w2v_neural_kernel KERNEL = {
    .panel_columns = PANEL,
    .pack = pack,
    .multiply = multiply,
    .multiply_transposed = multiply_transposed,
    .activate = activate,
    .activate_backward = activate_backward,
    .lstm_forward = lstm_forward,
    .lstm_backward = lstm_backward,
    .apply_dropout = apply_dropout,
    .softmax = softmax,
    .sum_rows = sum_rows,
    .squared_norm = squared_norm,
    .apply_adam = apply_adam,
};
