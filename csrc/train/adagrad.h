// The predictions of logistic.h and softmax.h, with the output rows moved by Adagrad.
// Included once for each instruction set, after those.
//
// The gradient targets get plain steps. They must be rows of their own, never the inputs.

INLINE float compute_mean_square(w2v_state *state, float *row) {
    float square;
    compute_dots(state, row, &row, 1, &square);
    return square / state->size;
}

// accumulator += mean(gradient^2), where a plain step is rate * gradient.
// Returns the step's multiplier, 1 / sqrt(accumulator + floor).
INLINE float update_accumulator(w2v_state *state, float *accumulator, float mean_square_of_step) {
    *accumulator += mean_square_of_step / (state->rate * state->rate);
    return 1 / __builtin_sqrtf(*accumulator + W2V_ADAGRAD_FLOOR);
}

static void apply_adagrad(w2v_state *state, float *row, float *accumulator, float *step) {
    float scale = update_accumulator(state, accumulator, compute_mean_square(state, step));
    add_combined(state, &step, 1, &scale, row);
}

// Each input's gradient counts in the accumulator as a step of its own.
static void update_output(w2v_state *state, float *output, float *const *inputs, int count,
                          const float *squares, const float *steps) {
    float scales[TILE_INPUTS], square = 0;
    for (int i = 0; i < count; i++)
        square += steps[i * SWEEP_LOGITS] * steps[i * SWEEP_LOGITS] * squares[i];
    float scale = update_accumulator(state, output + state->lines * W2V_LINE_FLOATS, square);
    for (int i = 0; i < count; i++) scales[i] = steps[i * SWEEP_LOGITS] * scale;
    add_combined(state, inputs, count, scales, output);
}

static void train_adagrad_tile(w2v_state *state, const w2v_step *step, int first_in, int m,
                               int first_out, int n, const float *squares) {
    float *const *inputs = step->inputs + first_in, *const *outputs = step->outputs + first_out;
    // Each input's logits lie together.
    float steps[TILE_INPUTS * SWEEP_LOGITS] = {}, weights[TILE_INPUTS * SWEEP_LOGITS] = {};
    for (int j = 0; j < n; j++) {
        EACH(i, TILE_INPUTS) weights[i * SWEEP_LOGITS + j] = get_sign(step->labels[first_out + j]);
        __builtin_prefetch(outputs[j] + state->lines * W2V_LINE_FLOATS);
    }
    for (int i = 0; i < m; i++)
        compute_dots(state, inputs[i], outputs, n, steps + i * SWEEP_LOGITS);
    compute_logistic_steps(state, step, steps, weights, m * SWEEP_LOGITS);
    for (int i = 0; i < m; i++)
        add_combined(state, outputs, n, steps + i * SWEEP_LOGITS, step->grad_targets[first_in + i]);
    for (int j = 0; j < n; j++) update_output(state, outputs[j], inputs, m, squares, steps + j);
}

static void train_adagrad_logistic(w2v_state *state, const w2v_step *step) {
    int max_inputs = min(step->tile_inputs, TILE_INPUTS);
    float squares[TILE_INPUTS];
    state->rate = step->rate;
    for (int i = 0, m; i < step->n_inputs; i += m) {
        m = get_tile_size(step->n_inputs - i, max_inputs);
        for (int k = 0; k < m; k++) squares[k] = compute_mean_square(state, step->inputs[i + k]);
        for (int j = 0, n; j < step->n_outputs; j += n) {
            n = get_tile_size(step->n_outputs - j, SWEEP_LOGITS);
            train_adagrad_tile(state, step, i, m, j, n, squares);
        }
    }
}

static void train_adagrad_softmax(w2v_state *state, const w2v_step *step, float *scratch) {
    state->rate = step->rate;
    for (int i = 0; i < step->n_inputs; i++) {
        float square = compute_mean_square(state, step->inputs[i]);
        compute_dots(state, step->inputs[i], step->outputs, step->n_outputs, scratch);
        compute_softmax_steps(state, step, scratch);
        add_combined(state, step->outputs, step->n_outputs, scratch, step->grad_targets[i]);
        for (int j = 0; j < step->n_outputs; j++)
            update_output(state, step->outputs[j], step->inputs + i, 1, &square, scratch + j);
    }
}

constexpr w2v_kernel make_adagrad_kernel(w2v_kernel kernel) {
    kernel.train_logistic = train_adagrad_logistic;
    kernel.train_block = nullptr;
    kernel.train_own_targets = kernel.train_shared_targets = nullptr;
    kernel.train_paths = nullptr;
    kernel.train_softmax = train_adagrad_softmax;
    return kernel;
}
