// Vector operations on compiler extensions. Included once for each instruction set, inside a
// namespace that defines LANES.

#define ALWAYS_INLINE inline __attribute__((always_inline))
#define INLINE static ALWAYS_INLINE
#define LAMBDA_INLINE __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 64")

typedef float Vec __attribute__((vector_size(LANES * 4)));
typedef int32_t Ints __attribute__((vector_size(LANES * 4)));
typedef std::make_integer_sequence<int, LANES> EachLane;

constexpr int LINE_VECS = W2V_LINE_FLOATS / LANES;

INLINE Vec *vecs(float *row) { return reinterpret_cast<Vec *>(row); }
INLINE const Vec *vecs(const float *row) { return reinterpret_cast<const Vec *>(row); }

// Subtracting zero changes no value, so it compiles to a bare broadcast.
INLINE Vec splat(float value) { return value - Vec{}; }

INLINE Vec load(const float *unaligned) {
    Vec values;
    __builtin_memcpy(&values, unaligned, sizeof values);
    return values;
}

INLINE void store(float *unaligned, Vec values) {
    __builtin_memcpy(unaligned, &values, sizeof values);
}

INLINE constexpr int min(int a, int b) { return a < b ? a : b; }

INLINE Vec magnitude(Vec x) { return (Vec)((Ints)x & 0x7fffffff); }

template <int... L>
INLINE Ints lane_numbers(std::integer_sequence<int, L...>) {
    return Ints{L...};
}

template <int... INDEX>
INLINE Vec shuffle(Vec a, Vec b) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, INDEX...);
#else
    return __builtin_shuffle(a, b, Ints{INDEX...});
#endif
}

// Adds lanes that lie STEP apart. The sums of `a` go to the lanes whose number lacks the bit
// STEP, and those of `b` to the others.
template <int STEP, int... L>
INLINE Vec fold(Vec a, Vec b, std::integer_sequence<int, L...>) {
    Vec same_lanes = shuffle<(L & STEP ? L + LANES : L)...>(a, b);
    Vec other_lanes = shuffle<(L & STEP ? L : L + LANES)...>(a, b);
    return same_lanes + shuffle<(L ^ STEP)...>(other_lanes, other_lanes);
}

// Lane k of the result is the sum of all lanes of v[k].
template <int COUNT = LANES>
INLINE Vec reduce_each(const Vec *v) {
    if constexpr (COUNT == 1) {
        return v[0];
    } else {
        constexpr int HALF = COUNT / 2;
        return fold<HALF>(reduce_each<HALF>(v), reduce_each<HALF>(v + HALF), EachLane());
    }
}

template <int STEP = LANES / 2>
INLINE float sum(Vec v) {
    if constexpr (STEP == 0) return v[0];
    else return sum<STEP / 2>(fold<STEP>(v, v, EachLane()));
}

// e^-x for x >= 0, to a relative error of 4e-6: 2^whole from the exponent bits, times a
// Taylor series for the fraction.
INLINE Vec exp_of_minus(Vec x) {
    constexpr float LOG2_E = 1.44269504f, ROUNDER = 0x1.8p23f, MAX_X = 80;
    Vec power = (x < MAX_X ? x : splat(MAX_X)) * -LOG2_E;
    Vec shifted = power + ROUNDER;
    Vec f = power - (shifted - ROUNDER), f2 = f * f;
    Vec series = (1 + f * 0.69314718f) +
                 f2 * ((0.24022651f + f * 0.05550411f) + f2 * (0.00961813f + f * 0.00133336f));
    return (Vec)((Ints)series + ((Ints)shifted << 23));
}

// log(1 + x) for x from 0 to 1, to 2e-5: the series of 2 atanh(x / (2 + x)).
INLINE Vec log1p_unit(Vec x) {
    Vec s = x / (2 + x), s2 = s * s;
    return s * (2 + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7))));
}

#define EACH(k, count) UNROLLED for (int k = 0; k < (count); k++)

// Pops COUNT rows from the queue, to prefetch a line at a time. If the queue runs empty, its last
// row is repeated.
template <int COUNT>
struct Prefetcher {
    const Vec *rows[COUNT + 1];

    ALWAYS_INLINE Prefetcher(w2v_state *state) {
        EACH(k, COUNT) {
            state->fetched += state->fetched != state->queued;
            rows[k] = vecs(state->queue[(state->fetched - 1) % W2V_QUEUE_ROWS]);
        }
    }

    // Prefetches for writing, so that a store need not wait for exclusive ownership of the line.
    ALWAYS_INLINE void fetch(long c) const { EACH(k, COUNT) __builtin_prefetch(rows[k] + c, 1); }
};

// Runs the next statement for each cache line of a row, with `c` at its first vector, and
// prefetches `prefetched_rows` rows meanwhile. A slower statement hides more latency.
#define SWEEP_LINES(c, state, prefetched_rows)                                      \
    if (Prefetcher<prefetched_rows> queued(state); true)                             \
        for (long c = 0, end = (state)->lines * LINE_VECS; c < end; c += LINE_VECS) \
            if (queued.fetch(c); true)

// The same for each vector.
#define SWEEP(c, state, prefetched_rows) \
    SWEEP_LINES(line, state, prefetched_rows) EACH(part, LINE_VECS) if (long c = line + part; true)

// Calls `panel(c, span)` on all columns of a row, SPAN vectors at a time from `c` on, and on what
// is left in panels half as wide. `span` is a constant, so a panel can stay in registers.
template <int SPAN, int PREFETCHED, typename Panel>
INLINE void sweep_panels_from(long c, long end, const Prefetcher<PREFETCHED> &queued, Panel panel) {
    constexpr int WIDTH = SPAN > LINE_VECS ? SPAN : LINE_VECS;
    for (; c + WIDTH <= end; c += WIDTH) {
        EACH(line, WIDTH / LINE_VECS) queued.fetch(c + line * LINE_VECS);
        EACH(part, WIDTH / SPAN) panel(c + part * SPAN, std::integral_constant<int, SPAN>());
    }
    if constexpr (SPAN > LINE_VECS) sweep_panels_from<SPAN / 2>(c, end, queued, panel);
}

template <int SPAN, int PREFETCHED, typename Panel>
INLINE void sweep_panels(w2v_state *state, Panel panel) {
    sweep_panels_from<SPAN>(0, state->lines * LINE_VECS, Prefetcher<PREFETCHED>(state), panel);
}
