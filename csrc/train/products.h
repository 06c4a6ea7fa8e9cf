// A list of rows, taken as a matrix, times a vector. Included once for each instruction set, after
// rows.h and tile.h.

constexpr int SWEEP_LOGITS = SWEEP_OUTPUTS<1>;

static void compute_dots(w2v_state *state, float *row, float *const *rows, int count,
                         float *results) {
    alignas(Vec) float logits[SWEEP_LOGITS + LANES];
    for (int first = 0; first < count; first += SWEEP_LOGITS) {
        score<1>(state, &row, rows + first, count - first, logits);
        EACH(k, SWEEP_LOGITS) if (first + k < count) results[first + k] = logits[k];
    }
}

template <bool ADD_TO_TARGET, int M = SWEEP_ROWS>
INLINE void combine_sweep(w2v_state *state, float *const *rows, int rest, const float *scales,
                          Vec *target) {
    if constexpr (M > 1) {
        if (rest < M) return combine_sweep<ADD_TO_TARGET, M - 1>(state, rows, rest, scales, target);
    }
    const Vec *row[M];
    Vec scale[M];
    EACH(i, M) row[i] = vecs(rows[i]), scale[i] = splat(scales[i]);
    SWEEP(c, state, 1) {
        Vec total = ADD_TO_TARGET ? target[c] : Vec{};
        EACH(i, M) total += row[i][c] * scale[i];
        target[c] = total;
    }
}

static void add_combined(w2v_state *state, float *const *rows, int count, const float *scales,
                         float *target) {
    for (int first = 0; first < count; first += SWEEP_ROWS)
        combine_sweep<true>(state, rows + first, count - first, scales + first, vecs(target));
}

static void combine(w2v_state *state, float *const *rows, int count, const float *scales,
                    float *target) {
    combine_sweep<false>(state, rows, count, scales, vecs(target));
    if (count > SWEEP_ROWS)
        add_combined(state, rows + SWEEP_ROWS, count - SWEEP_ROWS, scales + SWEEP_ROWS, target);
}
