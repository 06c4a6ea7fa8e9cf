// Kernels whose input is a sum of rows, such as a gradient's terms. The sum is never stored.

INLINE Vec load_sum(const Span &span, const w2v_sum &rows) {
    Vec total = span(rows.terms[0]);
    for (long k = 1; k < rows.count; k++) total += span(rows.terms[k]);
    return total;
}

static void sum_rows(const w2v_sum *terms, float *result) {
    const w2v_sum rows = *terms;
    FOR_SPANS(span, rows.length, span.write(result, load_sum(span, rows)););
}

// 1 / sqrt(x), with relative error 5e-6: an estimate from the exponent, and two Newton steps.
INLINE Vec estimate_rsqrt(Vec x) {
    Vec y = (Vec)(0x5f375a86 - ((Ints)x >> 1)), half = x * 0.5f;
    EACH(step, 2) y *= 1.5f - half * y * y;
    return y;
}

static float squared_norm(const w2v_sum *terms) {
    const w2v_sum gradient = *terms;
    Vec squares = {};
    FOR_SPANS(span, gradient.length, {
        Vec g = load_sum(span, gradient);
        squares += g * g;
    });
    return sum(squares);
}

static void apply_adam(const w2v_adam_step *settings, const w2v_sum *terms, float *values,
                       float *means, float *squares) {
    constexpr float EPSILON = 1e-16f;
    const w2v_adam_step step = *settings;
    const w2v_sum gradient = *terms;
    FOR_SPANS(span, gradient.length, {
        Vec g = load_sum(span, gradient) * step.scale;
        Vec mean = g + step.beta1 * (span(means) - g);
        Vec square = step.beta2 * span(squares) + (1 - step.beta2) * g * g;
        span.write(means, mean);
        span.write(squares, square);
        Vec update = step.rate * mean * estimate_rsqrt(square + EPSILON);
        span.write(values, span(values) * step.decay_factor - update);
    });
}
