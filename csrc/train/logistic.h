// Splits a step of binary decisions into tiles. Included once for each instruction set, after
// tile.h.

// The last two tiles get equal sizes, so that neither is very small.
INLINE int get_tile_size(int rest, int max_size) {
    return rest <= max_size ? rest : rest < 2 * max_size ? (rest + 1) / 2 : max_size;
}

INLINE float get_sign(uint8_t label) { return 2 * label - 1; }

template <int M>
static void train_labelled(w2v_state *state, const w2v_step *step, int first_in, int first_out,
                           int n) {
    PerLogit weights;
    for (int j = 0; j < n; j++) EACH(i, SPACING<M>)
        weights[j * SPACING<M> + i] = i < M ? get_sign(step->labels[first_out + j]) : 0;
    train_tile<M>(state, step, first_in, step->outputs + first_out, n, weights);
}

static void train_logistic(w2v_state *state, const w2v_step *step) {
    static constexpr decltype(&train_labelled<1>) TILES[] = {
        train_labelled<1>, train_labelled<2>, train_labelled<3>, train_labelled<4>};
    int max_inputs = min(min(step->n_inputs, step->tile_inputs), TILE_INPUTS);
    for (int j = 0, n; j < step->n_outputs; j += n) {
        n = get_tile_size(step->n_outputs - j, TILE_OUTPUTS);
        for (int i = 0; i < step->n_inputs; i += max_inputs)
            TILES[min(step->n_inputs - i, max_inputs) - 1](state, step, i, j, n);
    }
}

static void train_weighted_tiles(w2v_state *state, const w2v_step *step, float *const *outputs,
                                 const float *weights, int count) {
    for (int j = 0, n; j < count; j += n) {
        n = get_tile_size(count - j, TILE_OUTPUTS);
        train_tile<W2V_BLOCK>(state, step, 0, outputs + j, n, weights + j * W2V_BLOCK);
    }
}

static void train_block(w2v_state *state, const w2v_step *step, w2v_control *control) {
    int count = step->n_outputs;
    if (!control) return train_weighted_tiles(state, step, step->outputs, step->weights, count);
    const float *negative_weights = step->weights + (count - 1) * W2V_BLOCK;
    for (int j = 0, n; j < count; j += n) {
        n = get_tile_size(count - j, TILE_OUTPUTS);
        MeanSteps means = {vecs(control->mean_input), vecs(control->mean_output)};
        means.first_negative = control->first_negative < j ? 0 : min(control->first_negative - j, n);
        EACH(i, W2V_BLOCK) {
            float removed_step = step->rate * control->baseline * negative_weights[i];
            means.input_steps[i] = removed_step * (n - means.first_negative);
            means.output_step += removed_step;
        }
        const float *weights = step->weights + j * W2V_BLOCK;
        control->error_sum += train_tile<W2V_BLOCK>(state, step, 0, step->outputs + j, n, weights,
                                                    control->baseline, means);
    }
}

static void train_own_targets(w2v_state *state, const w2v_step *step) {
    float *const *outputs = step->outputs + W2V_BLOCK - 1;
    int count = step->n_outputs - (W2V_BLOCK - 1), n = get_tile_size(count, TILE_OUTPUTS);
    train_tile<W2V_BLOCK, true>(state, step, 0, outputs, n, step->weights);
    train_weighted_tiles(state, step, outputs + n, step->weights + n * W2V_BLOCK, count - n);
}

static void train_shared_targets(w2v_state *state, const w2v_step *step) {
    constexpr int N = W2V_BLOCK;
    int count = step->n_outputs, n = get_tile_size(count, TILE_OUTPUTS);
    if (n == N) {  // a constant count unrolls the tile
        train_tile<N, false, true>(state, step, 0, step->outputs, N, step->weights);
        return;
    }
    train_tile<N, false, true>(state, step, 0, step->outputs, n, step->weights);
    train_weighted_tiles(state, step, step->outputs + n, step->weights + n * N, count - n);
}

// The paths are short, so one pass over all their logits saves most of the wait for the sigmoids.
static void train_paths(w2v_state *state, const w2v_step *step, const int32_t *starts) {
    alignas(Vec) float logits[W2V_PATH_NODES + LANES], weights[W2V_PATH_NODES + LANES];
    int count = step->n_outputs;
    float *const *outputs = step->outputs;
    for (int j = 0; j < count; j++) weights[j] = get_sign(step->labels[j]);
    for (int i = 0, j = 0; i < W2V_BLOCK; i++) {
        for (int stop = starts[i + 1] - starts[0]; j < stop; j = min(j + SWEEP_OUTPUTS<1>, stop))
            score<1>(state, step->inputs + i, outputs + j, stop - j, logits + j);
    }
    compute_logistic_steps(state, step, logits, weights, count);
    for (int i = 0; i < W2V_BLOCK; i++) {
        int j = starts[i] - starts[0], n = starts[i + 1] - starts[i];
        update<1, false, true>(state, step->inputs + i, step->grad_targets + i, outputs + j, n,
                               logits + j);
    }
}
