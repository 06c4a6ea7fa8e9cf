// CBOW's gather and scatter for a block, whose windows cover one run of rows. Each row is read or
// written once for all windows. Included once for each instruction set, after simd.h.

// Each radius up to this has its own unrolled loop.
constexpr int UNROLLED_RADIUS = 5;
// This many rows at either end of a run lie outside some of its windows.
constexpr int EDGE_ROWS = W2V_BLOCK - 1;

// A run of radius R. A WIDE run has extra rows next to its edge rows, which are in every window.
template <int R, bool WIDE>
struct RunRows {
    static constexpr int COUNT = 2 * R + W2V_BLOCK;
    Vec *row[COUNT], *mean[W2V_BLOCK];
    float *const *left_extras, *const *right_extras;
    long extra_count;

    ALWAYS_INLINE RunRows(const w2v_run *run) : extra_count(WIDE ? run->radius - R : 0) {
        EACH(k, COUNT) {
            int edges_passed = (k >= EDGE_ROWS) + (k >= COUNT - EDGE_ROWS);
            row[k] = vecs(run->rows[k + extra_count * edges_passed]);
        }
        EACH(i, W2V_BLOCK) mean[i] = vecs(run->means[i]);
        left_extras = run->rows + EDGE_ROWS;
        right_extras = run->rows + COUNT - EDGE_ROWS + extra_count;
    }
};

template <int R = UNROLLED_RADIUS, bool WIDE = true>
static void gather_run(w2v_state *state, const w2v_run *run) {
    if constexpr (R > 1) {
        if (run->radius < R + WIDE) return gather_run<R - !WIDE, false>(state, run);
    }
    RunRows<R, WIDE> rows(run);
    Vec scale[W2V_BLOCK];
    EACH(i, W2V_BLOCK) scale[i] = splat(run->scales[i]);
    SWEEP(c, state, 2) {
        Vec x[rows.COUNT];
        EACH(k, rows.COUNT) x[k] = rows.row[k][c];
        Vec even = x[0] + x[2], odd = x[1];
        EACH(k, R - 1) even += x[2 * k + 4], odd += x[2 * k + 3];
        for (long k = 0; k < rows.extra_count; k++)
            even += vecs(rows.left_extras[k])[c], odd += vecs(rows.right_extras[k])[c];
        Vec window = even + odd;
        EACH(i, W2V_BLOCK) {
            if (i) window += x[i + 2 * R] - x[i - 1];
            rows.mean[i][c] = (window - x[i + R]) * scale[i];
        }
    }
}

template <int R = UNROLLED_RADIUS, bool WIDE = true>
static void scatter_run(w2v_state *state, const w2v_run *run) {
    if constexpr (R > 1) {
        if (run->radius < R + WIDE) return scatter_run<R - !WIDE, false>(state, run);
    }
    RunRows<R, WIDE> rows(run);
    SWEEP_LINES(c, state, 2) {
        Vec error[LINE_VECS][W2V_BLOCK];
        EACH(part, LINE_VECS) EACH(i, W2V_BLOCK) error[part][i] = rows.mean[i][c + part];
        EACH(k, rows.COUNT) EACH(part, LINE_VECS) {
            // Adding to minus zero costs nothing, and the compiler shares the halves among rows.
            Vec halves[2] = {-Vec{}, -Vec{}};
            EACH(i, W2V_BLOCK) if (i <= k && k <= i + 2 * R && k != i + R)
                halves[2 * i / W2V_BLOCK] += error[part][i];
            rows.row[k][c + part] += halves[0] + halves[1];
        }
        for (long k = 0; k < rows.extra_count; k++) EACH(part, LINE_VECS) {
            Vec *e = error[part], all = (e[0] + e[1]) + (e[2] + e[3]);
            vecs(rows.left_extras[k])[c + part] += all;
            vecs(rows.right_extras[k])[c + part] += all;
        }
    }
}
