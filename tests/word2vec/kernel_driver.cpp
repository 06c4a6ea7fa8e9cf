// Runs one kernel call that test_kernels.py has packed.
// As a library it drives the installed kernels. As a program it runs under an emulator.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "processor.h"
#include "train/kernel.h"

struct Call {
    char function[24];
    int32_t lines, n_rows, n_inputs, n_outputs, tile_inputs;
    float rate, offset, clip;
    // Followed by the row numbers of inputs, gradient targets and outputs, the labels, the weights
    // of a block, and the matrix.
};

// Changes the matrix in place, and puts the loss where the rate was.
extern "C" void run_call(const w2v_kernel *kernel, Call *call) {
    int m = call->n_inputs, n = call->n_outputs, stride = call->lines * W2V_LINE_FLOATS;
    size_t bytes = sizeof(float) * stride * call->n_rows;
    int32_t *numbers = reinterpret_cast<int32_t *>(call + 1);
    float *weights = reinterpret_cast<float *>(numbers + 2 * m + 2 * n);
    void *packed = weights + W2V_BLOCK * n;
    float *matrix = static_cast<float *>(memcpy(aligned_alloc(64, bytes), packed, bytes));
    float *scratch = static_cast<float *>(aligned_alloc(64, 64 * (stride + n)));
    std::vector<float *> rows;
    for (int k = 0; k < 2 * m + n; k++) rows.push_back(matrix + numbers[k] * stride);
    std::vector<uint8_t> labels(numbers + 2 * m + n, numbers + 2 * m + 2 * n);
    float **inputs = rows.data(), **grad_targets = inputs + m, **outputs = grad_targets + m;
    float rate = call->rate;

    w2v_state state = {};
    state.lines = call->lines;
    w2v_step step = {inputs, grad_targets, outputs, labels.data(), weights, m, n, call->tile_inputs,
                     rate, call->offset, call->clip};
    w2v_run run = {inputs, (m - W2V_BLOCK) / 2};
    for (int k = 0; k < W2V_BLOCK && k < n; k++)
        run.means[k] = outputs[k], run.scales[k] = (k + 1) * rate;
    // The outputs are the means of `tile_inputs` words, and then the weights. `offset` is `left`.
    int words = call->tile_inputs, left = call->offset, right = m - words - left;
    w2v_weighted weighted = {inputs + left, grad_targets + left, outputs + words + left, left,
                             right, words, outputs, run.scales, call->clip};
    std::vector<int32_t> firsts(weights, weights + (n ? W2V_BLOCK + 1 : 0));
    // The means are the first two rows, and `tile_inputs` is the first negative.
    w2v_control control = {matrix, matrix + stride, 0.25, call->tile_inputs};
    std::string name = call->function;
    if (name == "train_logistic") kernel->train_logistic(&state, &step);
    else if (name == "train_block") kernel->train_block(&state, &step, nullptr);
    else if (name == "train_controlled_block") kernel->train_block(&state, &step, &control);
    else if (name == "train_shared_targets") kernel->train_shared_targets(&state, &step);
    else if (name == "train_own_targets") kernel->train_own_targets(&state, &step);
    else if (name == "train_paths") kernel->train_paths(&state, &step, firsts.data());
    else if (name == "train_softmax") kernel->train_softmax(&state, &step, scratch);
    else if (name == "gather") kernel->gather(&state, inputs, m, rate, outputs[0]);
    else if (name == "scatter") kernel->scatter(&state, inputs, m, rate, outputs[0]);
    else if (name == "gather_run") kernel->gather_run(&state, &run);
    else if (name == "scatter_run") kernel->scatter_run(&state, &run);
    else if (name == "gather_weighted") kernel->gather_weighted(&state, &weighted);
    else if (name == "scatter_weighted") kernel->scatter_weighted(&state, &weighted);
    else if (name == "merge") kernel->merge(&state, outputs[0], outputs[1], outputs[2], 1, rate);
    else if (name == "compute_dots") kernel->compute_dots(&state, outputs[0], inputs, m, outputs[1]);
    else if (name == "combine") kernel->combine(&state, inputs, m, outputs[0], outputs[1]);
    else abort();

    call->rate = 0;
    for (float part : state.loss) call->rate += part;
    memcpy(packed, matrix, bytes);
    free(matrix);
    free(scratch);
}

#ifdef AS_PROGRAM
// Answers each call, which comes after its length, with the best kernel, whose name it prints.
int main() {
    const w2v_kernel *kernel = w2v_get_train_kernel(w2v_best_level());
    w2v_flush_denormals();
    fprintf(stderr, "%s\n", W2V_KERNEL_NAMES[w2v_best_level()]);
    for (uint32_t size; fread(&size, sizeof size, 1, stdin) == 1; fflush(stdout)) {
        std::vector<char> call(size);
        if (fread(call.data(), 1, size, stdin) != size) return 1;
        run_call(kernel, reinterpret_cast<Call *>(call.data()));
        fwrite(call.data(), 1, size, stdout);
    }
}
#endif
