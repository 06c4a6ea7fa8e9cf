// The interface of the training kernels.
//
// A row is `lines` cache lines of 16 floats, aligned to a line and padded with zeros. A row may
// occur more than once in a list, and then gets every update.
#pragma once

#include <stdint.h>

enum { W2V_LINE_FLOATS = 16, W2V_QUEUE_ROWS = 64, W2V_BLOCK = 4, W2V_PATH_NODES = 128 };

// Bounds a row's first steps, while its accumulator is near zero.
constexpr float W2V_ADAGRAD_FLOOR = 1e-4f;

// Per-thread state that persists between kernel calls.
typedef struct {
    int lines;
    // Rows that later calls will need. Each sweep over the columns prefetches a few of them,
    // which spreads the wait for memory over the arithmetic.
    const float *queue[W2V_QUEUE_ROWS];
    unsigned queued, fetched;
    float loss[W2V_LINE_FLOATS];  // running sums, one for each lane
    // For Adagrad: the values in a row, and the rate of the latest prediction.
    int size;
    float rate;
} w2v_state;

// Every input row is scored against every output row, and both sides take a gradient step.
typedef struct {
    float *const *inputs;
    float *const *grad_targets;  // where each input's step is added: often the input itself
    float *const *outputs;
    const uint8_t *labels;  // 1 or 0 for each output
    // A block has weights in place of labels. weights[j * W2V_BLOCK + i] is how often output j
    // counts for input i, negated for label 0. Up to a cache line past the end is read and ignored.
    const float *weights;
    int n_inputs, n_outputs;
    int tile_inputs;  // at most this many inputs see the outputs before those are updated
    float rate;
    float offset;  // logit = input . output - offset
    float clip;    // for label 0, the weight times sigmoid(logit) is at most this
} w2v_step;

// A control variate for a block's negatives: the outputs from `first_negative` on, which all have
// the same weights. `baseline` is subtracted from each one's error, and the expectation of that part
// of the step is added instead, from the mean rows. That removes most of the sampling noise.
typedef struct {
    const float *mean_input, *mean_output;
    float baseline;
    int first_negative;
    float error_sum;  // the kernel adds the negatives' weighted errors
} w2v_control;

// The windows of a block, which is W2V_BLOCK adjacent words. All have the same radius.
typedef struct {
    float *const *rows;  // `radius` rows, those of the block, and `radius` more
    int radius;
    float *means[W2V_BLOCK];  // or, to scatter, their steps
    float scales[W2V_BLOCK];
} w2v_run;

// The windows of one word or of a block, with each row multiplied, element by element, by the
// weight row for its offset. Entry 0 of each list belongs to the first word itself.
typedef struct {
    float *const *rows;
    float *const *grad_targets;
    float *const *weights;
    int left, right;  // the offsets in each window
    int n_words;
    float *const *means;  // or, to scatter, their steps
    const float *scales;
    float weight_rate;  // scales the step of the weights, which is taken first
} w2v_weighted;

typedef struct w2v_kernel {
    // One binary decision for each pair of rows: negative sampling and the Huffman tree.
    void (*train_logistic)(w2v_state *, const w2v_step *);
    // `train_logistic` for a block of inputs, with weights in place of labels. The control variate
    // may be null.
    void (*train_block)(w2v_state *, const w2v_step *, w2v_control *);
    // Input i has its own positive, outputs[i], with weights[i]. All inputs share the other
    // outputs, which are the negatives. The gradient targets are overwritten, not added to.
    void (*train_own_targets)(w2v_state *, const w2v_step *);
    // `train_block` with the gradient targets overwritten, for a block's targets and any negatives.
    void (*train_shared_targets)(w2v_state *, const w2v_step *);
    // Input i of a block has the next starts[i + 1] - starts[i] outputs. There are at most
    // W2V_PATH_NODES in all. The gradient targets are overwritten.
    void (*train_paths)(w2v_state *, const w2v_step *, const int32_t *starts);
    // A softmax over all outputs. `scratch` is a row followed by n_outputs + 16 floats.
    void (*train_softmax)(w2v_state *, const w2v_step *, float *scratch);
    // target = scale * the sum of the rows
    void (*gather)(w2v_state *, float *const *rows, int count, float scale, float *target);
    // each row += scale * source
    void (*scatter)(w2v_state *, float *const *rows, int count, float scale, const float *source);
    // Prefetches whole rows for writing at once, for callers with no arithmetic to overlap.
    void (*prefetch_rows)(w2v_state *, float *const *rows, int count);
    // `gather` and `scatter` for each window of a block.
    void (*gather_run)(w2v_state *, const w2v_run *);
    void (*scatter_run)(w2v_state *, const w2v_run *);
    void (*gather_weighted)(w2v_state *, const w2v_weighted *);
    void (*scatter_weighted)(w2v_state *, const w2v_weighted *);
    // target += source - base, minus the overlap of the two changes since `base`. All of that is
    // multiplied by `weight`.
    void (*merge)(w2v_state *, float *target, const float *source, const float *base,
                  float damping, float weight);
    // results[k] = row . rows[k]
    void (*compute_dots)(w2v_state *, float *row, float *const *rows, int count, float *results);
    // target = the sum of scales[k] * rows[k]
    void (*combine)(w2v_state *, float *const *rows, int count, const float *scales, float *target);
    // Adds a plain step to a row, scaled by Adagrad.
    void (*apply_adagrad)(w2v_state *, float *row, float *accumulator, float *step);
    // This kernel with Adagrad on the output rows, each of which is followed by its accumulator.
    // Its functions for blocks are null.
    const struct w2v_kernel *adagrad;
} w2v_kernel;

// The kernel for a level of processor.h.
extern "C" __attribute__((visibility("default"))) const w2v_kernel *w2v_get_train_kernel(int level);

// Queues a row to be prefetched for writing, if it is cold: unlikely to be in the CPU's cache.
// There is no branch to mispredict.
static inline void w2v_queue_prefetch(w2v_state *state, const float *row, int is_cold) {
    state->queue[state->queued % W2V_QUEUE_ROWS] = row;
    state->queued += is_cold;
}
