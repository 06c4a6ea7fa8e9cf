// The tile kernel: up to four input rows against a list of output rows. It scores them in
// registers, and then updates both sides in one sweep. Included once for each instruction set,
// after simd.h.

constexpr int TILE_INPUTS = W2V_BLOCK, TILE_OUTPUTS = 24;

// The logit of input i and output j is number j * SPACING + i.
template <int M>
constexpr int SPACING = M == 3 ? 4 : M;
// A sweep scores as many outputs as keep their running sums, and their addresses, in registers.
template <int M>
constexpr int SWEEP_OUTPUTS = min(8, (REGISTERS - 8) / SPACING<M>);

typedef float PerLogit[TILE_OUTPUTS * TILE_INPUTS + LANES];

// With OWN, output 0 is a different row for each input. Those rows lie at outputs[1 - M] to
// outputs[0].
template <int M, bool OWN>
INLINE Vec *get_output_row(float *const *outputs, int i, int j) {
    return vecs(outputs[OWN && j == 0 ? i + 1 - M : j]);
}

// Scores up to N of the `rest` outputs, in pairs. An unpaired last output is scored twice.
template <int M, bool OWN = false, int N = SWEEP_OUTPUTS<M>>
INLINE void score(w2v_state *state, float *const *inputs, float *const *outputs, int rest,
                  float *logits) {
    if constexpr (N > 2) {
        if (rest <= N - 2) return score<M, OWN, N - 2>(state, inputs, outputs, rest, logits);
    }
    constexpr int RESULTS = (N * SPACING<M> + LANES - 1) / LANES;
    const Vec *in[M], *out[N][M];
    Vec products[RESULTS * LANES];
    EACH(k, RESULTS * LANES) products[k] = Vec{};
    EACH(i, M) in[i] = vecs(inputs[i]);
    EACH(j, N) EACH(i, M)
        out[j][i] = get_output_row<M, OWN>(outputs, i, j + 1 < N ? j : min(j, rest - 1));

    // With M = 1 most outputs are cache misses, so N / 2 queued rows are prefetched here, and 3 in
    // `update`. More would stall this sweep, and fewer would let the queue overflow.
    SWEEP(c, state, (M == 1 ? N / 2 : (N * M + 7) / 8)) {
        Vec x[M], o;
        EACH(i, M) {
            x[i] = in[i][c];
            KEEP_IN_REGISTER(x[i]);
        }
        EACH(j, N) EACH(i, M) {
            bool own = OWN && j == 0;
            if (own || i == 0) o = out[j][i][c];
            if (!own && M > 1) KEEP_IN_REGISTER(o);
            products[j * SPACING<M> + i] += x[i] * o;
        }
    }
    EACH(k, RESULTS) store(logits + k * LANES, reduce_each(products + k * LANES));
}

// A tile's part of a control variate. Input i moves by input_steps[i] * mean_output, and each
// output from `first_negative` on by output_step * mean_input.
struct MeanSteps {
    const Vec *mean_input, *mean_output;
    float input_steps[TILE_INPUTS], output_step;
    int first_negative;
};

struct NoMeanSteps {};

// Updates SPAN vectors of each row, from column c on. Each row is loaded just before it is
// stored, so a repeated row loses nothing.
template <int M, bool OWN, bool SET, int SPAN, typename Means>
INLINE void update_columns(const Vec *const *in, Vec *const *grad_target, float *const *outputs,
                           int n, const float *steps, const Means &means, long c) {
    Vec x[M][SPAN], error[M][SPAN];
    EACH(i, M) EACH(k, SPAN) x[i][k] = in[i][c + k], error[i][k] = Vec{};
    if constexpr (OWN) EACH(i, M) EACH(k, SPAN) {
        Vec *row = get_output_row<M, OWN>(outputs, i, 0) + c + k, before = *row;
        error[i][k] = steps[i] * before;
        *row = before + steps[i] * x[i][k];
    }
    auto update_output = [&](long j, const Vec *shift) LAMBDA_INLINE {
        Vec *row = vecs(outputs[j]) + c, g[M], value[SPAN];
        EACH(i, M) g[i] = splat(steps[j * SPACING<M> + i]);
        EACH(k, SPAN) {
            value[k] = row[k];
            KEEP_IN_REGISTER(value[k]);
            EACH(i, M) error[i][k] += g[i] * value[k];
        }
        EACH(k, SPAN) {
            EACH(i, M) value[k] += g[i] * x[i][k];
            row[k] = value[k] + shift[k];
        }
    };
    Vec shift[SPAN];
    EACH(k, SPAN) shift[k] = -Vec{};  // adding minus zero costs nothing
    long j = OWN;
    if constexpr (std::is_same_v<Means, MeanSteps>) {
        EACH(i, M) EACH(k, SPAN) error[i][k] = means.input_steps[i] * means.mean_output[c + k];
        for (; j < means.first_negative; j++) update_output(j, shift);
        EACH(k, SPAN) shift[k] = means.output_step * means.mean_input[c + k];
    }
    for (; j < n; j++) update_output(j, shift);
    EACH(i, M) EACH(k, SPAN)
        grad_target[i][c + k] = SET ? error[i][k] : grad_target[i][c + k] + error[i][k];
}

// With g the step of a logit: grad_targets[i] += g * outputs[j], and outputs[j] += g * inputs[i].
// With SET, the gradient targets are overwritten.
template <int M, bool OWN = false, bool SET = OWN, typename Means = NoMeanSteps>
INLINE void update(w2v_state *state, float *const *inputs, float *const *grad_targets,
                   float *const *outputs, int n, const float *steps, const Means &means = {}) {
    const Vec *in[M];
    Vec *grad_target[M];
    EACH(i, M) in[i] = vecs(inputs[i]), grad_target[i] = vecs(grad_targets[i]);
    sweep_panels<REGISTERS / 4 / SPACING<M>, 3>(state, [&](long c, auto span) LAMBDA_INLINE {
        update_columns<M, OWN, SET, span>(in, grad_target, outputs, n, steps, means, c);
    });
}

// The loss of a logit s is log(1 + e^-z), where the margin z is s for label 1 and -s for label 0.
// Minus its derivative is sigmoid(-z), with the sign of the label. Each weight has that sign.
// This turns `count` dot products into steps. It reads and writes whole vectors.
// `baseline` is subtracted from the errors of label 0. Returns the weighted sum of those errors.
INLINE float compute_logistic_steps(w2v_state *state, const w2v_step *step, float *logits,
                                    const float *weights, int count, float baseline = 0) {
    Vec loss = load(state->loss), errors = {};
    for (int k = 0; k < count; k += LANES) {
        Ints used = lane_numbers(EachLane()) < count - k;
        Vec weight = (Vec)((Ints)load(weights + k) & used);
        Vec logit = (Vec)((Ints)load(logits + k) & used) - step->offset;
        Vec margin = weight < 0 ? -logit : logit, distance = magnitude(logit);
        Vec tail = exp_of_minus(distance);
        Vec error = (margin < 0 ? splat(1) : tail) / (1 + tail);
        Vec weighted = weight * error;
        weighted = weighted < -step->clip ? splat(-step->clip) : weighted;
        errors -= weight < 0 ? weighted : Vec{};
        if (baseline) weighted -= baseline * (weight < 0 ? weight : Vec{});
        store(logits + k, step->rate * weighted);
        loss += magnitude(weight) * ((distance - margin) * 0.5f + log1p_unit(tail));
    }
    store(state->loss, loss);
    return sum(errors);
}

template <int M, bool OWN = false, bool SET = OWN, typename Means = NoMeanSteps>
INLINE float train_tile(w2v_state *state, const w2v_step *step, int first_in,
                        float *const *outputs, int n, const float *weights, float baseline = 0,
                        const Means &means = {}) {
    alignas(Vec) PerLogit logits;
    float *const *inputs = step->inputs + first_in;
    if constexpr (OWN) score<M, OWN>(state, inputs, outputs, n, logits);
    for (int j = OWN ? SWEEP_OUTPUTS<M> : 0; j < n; j += SWEEP_OUTPUTS<M>)
        score<M>(state, inputs, outputs + j, n - j, logits + j * SPACING<M>);
    float errors = compute_logistic_steps(state, step, logits, weights, n * SPACING<M>, baseline);
    update<M, OWN, SET>(state, inputs, step->grad_targets + first_in, outputs, n, logits, means);
    return errors;
}
