// Gather, scatter and merge of whole rows. Included once for each instruction set, after simd.h.
//
// A sweep takes as many rows as keep their addresses in registers. Each template counts M down to
// `rest`, so that every count gets its own unrolled loop.

constexpr int SWEEP_ROWS = 10;

template <bool ADD_TO_TARGET, int M = SWEEP_ROWS>
INLINE void gather_sweep(w2v_state *state, float *const *rows, int rest, float scale, Vec *target) {
    if constexpr (M > 1) {
        if (rest < M) return gather_sweep<ADD_TO_TARGET, M - 1>(state, rows, rest, scale, target);
    }
    const Vec *row[M];
    EACH(i, M) row[i] = vecs(rows[i]);
    SWEEP(c, state, 1) {
        Vec total = row[0][c];
        UNROLLED for (int i = 1; i < M; i++) total += row[i][c];
        target[c] = ADD_TO_TARGET ? target[c] + total * scale : total * scale;
    }
}

static void gather(w2v_state *state, float *const *rows, int count, float scale, float *target) {
    gather_sweep<false>(state, rows, count, scale, vecs(target));
    for (int first = SWEEP_ROWS; first < count; first += SWEEP_ROWS)
        gather_sweep<true>(state, rows + first, count - first, scale, vecs(target));
}

template <int M = SWEEP_ROWS>
INLINE void scatter_sweep(w2v_state *state, float *const *rows, int rest, float scale,
                          const float *source) {
    if constexpr (M > 1) {
        if (rest < M) return scatter_sweep<M - 1>(state, rows, rest, scale, source);
    }
    Vec *row[M];
    EACH(i, M) row[i] = vecs(rows[i]);
    SWEEP_LINES(c, state, 1) {
        Vec change[LINE_VECS];
        EACH(k, LINE_VECS) change[k] = vecs(source)[c + k];
        EACH(i, M) EACH(k, LINE_VECS) row[i][c + k] += change[k] * scale;
    }
}

static void scatter(w2v_state *state, float *const *rows, int count, float scale,
                    const float *source) {
    for (int first = 0; first < count; first += SWEEP_ROWS)
        scatter_sweep(state, rows + first, count - first, scale, source);
}

static void prefetch_rows(w2v_state *state, float *const *rows, int count) {
    for (int k = 0; k < count; k++)
        for (int line = 0; line < state->lines; line++)
            __builtin_prefetch(rows[k] + line * W2V_LINE_FLOATS, 1);
}

// With d = source - base and c = target - base, target += weight * (d - damping * p * c), where
// p = d.c / c.c, clamped to 0..1, is the fraction of c that d contains too.
static void merge(w2v_state *state, float *target, const float *source, const float *base,
                  float damping, float weight) {
    Vec overlap = {}, norm = {};
    SWEEP(k, state, 2) {
        Vec c = vecs(target)[k] - vecs(base)[k];
        overlap += (vecs(source)[k] - vecs(base)[k]) * c;
        norm += c * c;
    }
    float dc = sum(overlap), cc = sum(norm);
    float scale = 1 - weight * damping * (dc <= 0 ? 0 : dc >= cc ? 1 : dc / cc);
    SWEEP(k, state, 1) {
        Vec origin = vecs(base)[k], weighted = weight * vecs(source)[k] + (1 - weight) * origin;
        vecs(target)[k] = weighted + scale * (vecs(target)[k] - origin);
    }
}
