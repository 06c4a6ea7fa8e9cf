// Elementwise operations, each followed by its backward pass.

typedef uint32_t Bits __attribute__((vector_size(LANES * 4)));

INLINE Vec sigmoid(Vec x) {
    Vec e = exp_of_minus(magnitude(x));
    return (x < 0 ? e : splat(1)) / (1 + e);
}

INLINE Vec tanh(Vec x) {
    Vec e = exp_of_minus(2 * magnitude(x));
    return (Vec)((Bits)((1 - e) / (1 + e)) ^ ((Bits)x & 0x80000000));
}

static void activate(w2v_activation kind, long length, float *values, const float *addend) {
    FOR_SPANS(span, length, {
        Vec x = span(values) + span(addend);
        if (kind == W2V_TANH) x = tanh(x);
        if (kind == W2V_RELU) x = x < 0 ? Vec{} : x;
        span.write(values, x);
    });
}

static void activate_backward(w2v_activation kind, long length, const float *outputs,
                              const float *gradient, float *result) {
    FOR_SPANS(span, length, {
        Vec y = span(outputs), d = span(gradient);
        if (kind == W2V_TANH) d *= 1 - y * y;
        if (kind == W2V_RELU) d = y > 0 ? d : Vec{};
        span.write(result, d);
    });
}

// Several short loops pipeline better than one loop with a long dependency chain.
static void lstm_forward(long units, float *gates, const float *recurrent_part, float *state) {
    float *input = gates, *forget = input + units, *candidate = forget + units;
    float *output = candidate + units, *cell = state + units;
    FOR_SPANS(span, 2 * units, span.write(input, sigmoid(span(input) + span(recurrent_part))););
    activate(W2V_TANH, units, candidate, recurrent_part + 2 * units);
    const float *recurrent_output = recurrent_part + 3 * units;
    FOR_SPANS(span, units, span.write(output, sigmoid(span(output) + span(recurrent_output))););
    FOR_SPANS(span, units, {
        Vec c = span(forget) * span(cell) + span(input) * span(candidate);
        span.write(cell, c);
        span.write(state, span(output) * tanh(c));
    });
}

static void lstm_backward(long units, float *gates, const float *previous_state, float *d_state) {
    float *input = gates, *forget = input + units, *candidate = forget + units;
    float *output = candidate + units, *d_cell = d_state + units;
    FOR_SPANS(span, units, {
        Vec i = span(input), f = span(forget), g = span(candidate), o = span(output);
        Vec previous_c = span(previous_state + units), tanh_c = tanh(f * previous_c + i * g);
        Vec dh = span(d_state), dc = span(d_cell) + dh * o * (1 - tanh_c * tanh_c);
        span.write(input, dc * g * i * (1 - i));
        span.write(forget, dc * previous_c * f * (1 - f));
        span.write(candidate, dc * i * (1 - g * g));
        span.write(output, dh * tanh_c * o * (1 - o));
        span.write(d_cell, dc * f);
    });
}

// The mask is a hash of the index, so the backward pass recomputes it and it is never stored.
static void apply_dropout(long length, const float *values, float *result, float rate,
                          uint32_t seed) {
    const int32_t threshold = rate * 0x1p24f;
    const float scale = 1 / (1 - rate);
    FOR_SPANS(span, length, {
        Bits hash = ((Bits)lane_numbers(EachLane()) + (uint32_t)span.first) * 0x9e3779b1 ^ seed;
        hash = (hash ^ hash >> 16) * 0x85ebca6b;  // the last rounds of MurmurHash3
        hash = (hash ^ hash >> 13) * 0xc2b2ae35;
        span.write(result, (Ints)(hash >> 8) < threshold ? Vec{} : span(values) * scale);
    });
}

static float softmax(long length, float *scores, const float *bias, long target, float *d_bias) {
    constexpr float LOWEST = -1e30f;
    Vec maxima = splat(LOWEST), totals = {};
    FOR_SPANS(span, length, {
        Vec x = span(scores, LOWEST) + span(bias);
        maxima = x > maxima ? x : maxima;
        span.write(scores, x);
    });
    float maximum = LOWEST;
    EACH(lane, LANES) maximum = maxima[lane] > maximum ? maxima[lane] : maximum;
    const float margin = scores[target] - maximum;
    FOR_SPANS(span, length, {
        Vec e = exp_of_minus(maximum - span(scores, LOWEST));
        totals += e;
        span.write(scores, e);
    });
    const float total = sum(totals), scale = 1 / total;
    if (d_bias) {
        scores[target] -= total;
        FOR_SPANS(span, length, {
            Vec d = span(scores) * scale;
            span.write(scores, d);
            span.write(d_bias, span(d_bias) + d);
        });
    }
    return margin - __builtin_logf(total);
}
