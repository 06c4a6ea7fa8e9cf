// Iterates over rows of any length, one SIMD vector at a time.

// The `count` floats of a row from index `first` on. A call loads them, and `write` stores them.
struct Span {
    long first, count;

    ALWAYS_INLINE Vec operator()(const float *row, float padding = 0) const {
        if (count >= LANES) return load(row + first);
        float lanes[LANES];
        EACH(lane, LANES) lanes[lane] = lane < count ? row[first + lane] : padding;
        return load(lanes);
    }

    ALWAYS_INLINE void write(float *row, Vec values) const {
        if (count >= LANES) return store(row + first, values);
        EACH(lane, LANES) if (lane < count) row[first + lane] = values[lane];
    }
};

// The body is compiled twice, so that full vectors need no check for the remainder.
#define FOR_SPANS(span, length, ...)                                     \
    do {                                                                 \
        long tail_start = (length) / LANES * LANES;                      \
        for (long first = 0; first < tail_start; first += LANES) {       \
            const Span span{first, LANES};                               \
            __VA_ARGS__                                                  \
        }                                                                \
        if (const Span span{tail_start, (length) % LANES}; span.count) { \
            __VA_ARGS__                                                  \
        }                                                                \
    } while (0)
