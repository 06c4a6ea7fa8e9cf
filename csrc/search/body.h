// One whole kernel. The enclosing namespace defines LANES.

#include "../simd.h"

constexpr int TILE_ROWS = 4, TILE_VECTORS = 3;

// The columns after the last whole vector, with zeros in the other lanes.
INLINE Vec load_tail(const float *row, long size) {
    Vec tail = {};
    if (size >= LANES) {
        int32_t repeated = LANES - size % LANES;
        return lane_numbers(EachLane()) >= repeated ? load(row + size - LANES) : tail;
    }
    for (long c = 0; c < size; c++) tail[c] = row[c];
    return tail;
}

// The last tile is padded by repeating the last row.
INLINE long clamp_row(long row, long count) { return row < count ? row : count - 1; }

template <int VECTORS, bool SQUARES>
static void scan_rows(const float *vectors, const float *rows, long stride, long count, long size,
                      float *products, float *squares) {
    for (long first = 0; first < count; first += TILE_ROWS) {
        const float *row[TILE_ROWS], *ahead = rows + (first + 2 * TILE_ROWS) * stride;
        Vec sums[TILE_ROWS][VECTORS], square_sums[TILE_ROWS];
        EACH(r, TILE_ROWS) {
            row[r] = rows + clamp_row(first + r, count) * stride;
            Vec tail = load_tail(row[r], size);
            if constexpr (SQUARES) square_sums[r] = tail * tail;
            EACH(p, VECTORS) sums[r][p] = tail * load_tail(vectors + p * size, size);
        }
        for (long c = 0; c + LANES <= size; c += LANES) {
            EACH(line, TILE_ROWS * LANES / W2V_LINE_FLOATS) {
                __builtin_prefetch(ahead + c * TILE_ROWS + line * W2V_LINE_FLOATS);
            }
            EACH(r, TILE_ROWS) {
                Vec values = load(row[r] + c);
                KEEP_IN_REGISTER(values);
                if constexpr (SQUARES) square_sums[r] += values * values;
                EACH(p, VECTORS) sums[r][p] += values * load(vectors + p * size + c);
            }
        }
        EACH(r, TILE_ROWS) EACH(p, VECTORS) {
            products[p * count + clamp_row(first + r, count)] = sum(sums[r][p]);
        }
        if constexpr (SQUARES) {
            EACH(r, TILE_ROWS) squares[clamp_row(first + r, count)] = sum(square_sums[r]);
        }
    }
}

template <bool SQUARES>
INLINE auto select_scan(long vector_count) {
    if (vector_count == 1) return scan_rows<1, SQUARES>;
    return vector_count == 2 ? scan_rows<2, SQUARES> : scan_rows<TILE_VECTORS, SQUARES>;
}

static void compute_dots(const float *vectors, long vector_count, const float *rows, long stride,
                         long count, long size, float *products, float *squares) {
    for (long p = 0; p < vector_count; p += TILE_VECTORS) {
        long remaining = vector_count - p;
        auto scan = squares && !p ? select_scan<true>(remaining) : select_scan<false>(remaining);
        scan(vectors + p * size, rows, stride, count, size, products + p * count, squares);
    }
}

static float quantize(const float *__restrict row, float scale, long size,
                      int8_t *__restrict codes) {
    // Magnitudes are ordered as their bits are, and compilers vectorise a maximum of integers.
    int32_t max_bits = 0;
    for (long c = 0; c < size; c++) {
        int32_t bits = __builtin_bit_cast(int32_t, __builtin_fabsf(row[c]));
        max_bits = bits > max_bits ? bits : max_bits;
    }
    float step = __builtin_bit_cast(float, max_bits) * scale / W2V_LARGEST_CODE;
    if (!(step > 0)) return step;
    float inverse_step = 1 / step;
    for (long c = 0; c < size; c++) {
        codes[c] = (int32_t)(row[c] * scale * inverse_step + __builtin_copysignf(0.5f, row[c]));
    }
    return step;
}

// Loading two codes at once and splitting them by shifts is faster than widening each.
typedef int16_t CodePair __attribute__((may_alias));

static void compute_code_dots(const int16_t *query, const int8_t *codes, long count, long width,
                              int32_t *products) {
    for (long first = 0, pairs = width / 2; first < count; first += TILE_ROWS) {
        const CodePair *row[TILE_ROWS];
        int32_t even[TILE_ROWS] = {}, odd[TILE_ROWS] = {};
        EACH(r, TILE_ROWS) row[r] = (const CodePair *)(codes + clamp_row(first + r, count) * width);
        for (long c = 0; c < TILE_ROWS * width; c += sizeof(float) * W2V_LINE_FLOATS) {
            __builtin_prefetch(codes + (first + 2 * TILE_ROWS) * width + c);
        }
        for (long c = 0; c < pairs; c++) EACH(r, TILE_ROWS) {
            even[r] += query[c] * (int16_t)((int16_t)((uint16_t)row[r][c] << 8) >> 8);
            odd[r] += query[pairs + c] * (int16_t)(row[r][c] >> 8);
        }
        EACH(r, TILE_ROWS) products[clamp_row(first + r, count)] = even[r] + odd[r];
    }
}

typedef float UnalignedFloat __attribute__((aligned(1), may_alias));

// The square of a float is exact as a double, so a fused multiply-add changes nothing.
static double sum_squares(const void *row, long size) {
    constexpr int SUMS = 16;
    const UnalignedFloat *values = (const UnalignedFloat *)row;
    double sums[SUMS] = {}, total = 0;
    long c = 0;
    for (; c + SUMS <= size; c += SUMS) {
#pragma GCC unroll 1  // or GCC unrolls it first, and then fails to vectorise
        for (int s = 0; s < SUMS; s++) sums[s] += (double)values[c + s] * values[c + s];
    }
    for (; c < size; c++) total += (double)values[c] * values[c];
    for (double part : sums) total += part;
    return total;
}

constexpr w2v_search_kernel KERNEL = {
    .dots = compute_dots, .quantize = quantize,
    .code_dots = compute_code_dots, .squares = sum_squares};
