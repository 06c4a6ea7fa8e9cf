// The full softmax. Included once for each instruction set, after products.h.

// Turns logits into steps, rate * (label - probability), and adds to the loss.
static void compute_softmax_steps(w2v_state *state, const w2v_step *step, float *logits) {
    int n = step->n_outputs;
    int target = (const uint8_t *)__builtin_memchr(step->labels, 1, n) - step->labels;
    store(logits + n, splat(-__builtin_inff()));
    Vec maxima = load(logits), sums = {};
    for (int j = 0; j < n; j += LANES)
        maxima = load(logits + j) > maxima ? load(logits + j) : maxima;
    float maximum = maxima[0];
    for (int k = 1; k < LANES; k++) maximum = maxima[k] > maximum ? maxima[k] : maximum;

    state->loss[0] += maximum - logits[target];
    for (int j = 0; j < n; j += LANES) {
        store(logits + j, exp_of_minus(maximum - load(logits + j)));
        sums += load(logits + j);
    }
    float total = sum(sums), scale = -step->rate / total;
    state->loss[0] += __builtin_logf(total);
    for (int j = 0; j < n; j += LANES) store(logits + j, load(logits + j) * scale);
    logits[target] += step->rate;
}

static void train_softmax(w2v_state *state, const w2v_step *step, float *scratch) {
    int n = step->n_outputs, row_floats = state->lines * W2V_LINE_FLOATS;
    float *input = scratch, *logits = scratch + row_floats;
    for (int i = 0; i < step->n_inputs; i++) {
        // A copy, since the gradient target may be the input, which all tiles must see unchanged.
        __builtin_memcpy(input, step->inputs[i], row_floats * sizeof(float));
        compute_dots(state, input, step->outputs, n, logits);
        compute_softmax_steps(state, step, logits);
        for (int j = 0; j < n; j += SWEEP_LOGITS) {
            int count = min(n - j, SWEEP_LOGITS);
            update<1>(state, &input, step->grad_targets + i, step->outputs + j, count, logits + j);
        }
    }
}
