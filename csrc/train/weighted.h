// CBOW's gather and scatter with position weights: a convolution along the text, for each column.
// Each row is loaded once for all WORDS windows. Included once for each instruction set, after
// simd.h.

// Calls `side(first, count)` for the offsets to the left of the centre, and to the right.
template <typename Side>
INLINE void for_each_side(const w2v_weighted *run, Side side) {
    if (run->left) side(-run->left, run->left);
    if (run->right) side(1, run->right);
}

// Calls `visit(weight, x)` for each offset, where x[i] is the panel of the row at that offset from
// word i.
template <int WORDS, int SPAN, typename Visitor>
INLINE void slide_rows(const w2v_weighted *run, long c, Visitor visit) {
    for_each_side(run, [&](long first, long count) LAMBDA_INLINE {
        float *const *rows = run->rows + first, *const *weights = run->weights + first;
        Vec x[WORDS][SPAN];
        EACH(i, WORDS - 1) EACH(k, SPAN) x[i + 1][k] = vecs(rows[i])[c + k];
        for (long index = 0; index < count; index++) {
            EACH(i, WORDS - 1) EACH(k, SPAN) x[i][k] = x[i + 1][k];
            EACH(k, SPAN) x[WORDS - 1][k] = vecs(rows[index + WORDS - 1])[c + k];
            visit(vecs(weights[index]) + c, x);
        }
    });
}

template <int WORDS>
constexpr int WEIGHTED_SPAN = REGISTERS / 4 / WORDS;

template <int WORDS>
static void gather_windows(w2v_state *state, const w2v_weighted *run) {
    sweep_panels<WEIGHTED_SPAN<WORDS>, WORDS>(state, [&](long c, auto span) LAMBDA_INLINE {
        constexpr int SPAN = span;
        Vec total[WORDS][SPAN] = {};
        slide_rows<WORDS, SPAN>(run, c, [&](const Vec *weight, auto &x) LAMBDA_INLINE {
            EACH(k, SPAN) {
                Vec w = weight[k];
                KEEP_IN_REGISTER(w);
                EACH(i, WORDS) total[i][k] += w * x[i][k];
            }
        });
        EACH(i, WORDS) EACH(k, SPAN) vecs(run->means[i])[c + k] = total[i][k] * run->scales[i];
    });
}

template <int WORDS, int SPAN>
INLINE void update_weights(const w2v_weighted *run, long c) {
    Vec error[WORDS][SPAN];
    EACH(i, WORDS) EACH(k, SPAN)
        error[i][k] = vecs(run->means[i])[c + k] * (run->weight_rate * run->scales[i]);
    slide_rows<WORDS, SPAN>(run, c, [&](Vec *weight, auto &x) LAMBDA_INLINE {
        EACH(k, SPAN) {
            Vec w = weight[k];
            EACH(i, WORDS) w += error[i][k] * x[i][k];
            weight[k] = w;
        }
    });
}

template <int WORDS, int SPAN>
INLINE void update_rows(const w2v_weighted *run, long c) {
    Vec error[WORDS][SPAN];
    EACH(i, WORDS) EACH(k, SPAN) error[i][k] = vecs(run->means[i])[c + k];
    for_each_side(run, [&](long first, long count) LAMBDA_INLINE {
        float *const *rows = run->grad_targets + first, *const *weights = run->weights + first;
        Vec pending[WORDS][SPAN] = {};  // to the next rows
        for (long index = 0; index < count; index++) {
            const Vec *weight = vecs(weights[index]) + c;
            Vec *row = vecs(rows[index]) + c;
            EACH(k, SPAN) {
                Vec w = weight[k];
                KEEP_IN_REGISTER(w);
                EACH(i, WORDS)
                    pending[i][k] = (i + 1 < WORDS ? pending[i + 1][k] : -Vec{}) + error[i][k] * w;
                row[k] += pending[0][k];
            }
        }
        EACH(i, WORDS - 1) EACH(k, SPAN) vecs(rows[count + i])[c + k] += pending[i + 1][k];
    });
}

template <int WORDS>
static void scatter_windows(w2v_state *state, const w2v_weighted *run) {
    sweep_panels<WEIGHTED_SPAN<WORDS>, WORDS>(state, [&](long c, auto span) LAMBDA_INLINE {
        if (run->weight_rate) update_weights<WORDS, span>(run, c);
        update_rows<WORDS, span>(run, c);
    });
}

static void gather_weighted(w2v_state *state, const w2v_weighted *run) {
    run->n_words == 1 ? gather_windows<1>(state, run) : gather_windows<W2V_BLOCK>(state, run);
}

static void scatter_weighted(w2v_state *state, const w2v_weighted *run) {
    run->n_words == 1 ? scatter_windows<1>(state, run) : scatter_windows<W2V_BLOCK>(state, run);
}
