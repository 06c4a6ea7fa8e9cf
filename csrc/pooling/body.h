// One whole kernel. The enclosing namespace defines LANES.

#include "../simd.h"

// A run of terms is summed in registers, apart from the total, so a long text loses little
// precision.
constexpr long RUN_LENGTH = 512;

// Adds the first `count` terms to `total`, from `column` on, for as long as a tile fits. Returns
// the next column.
template <int VECS>
INLINE long add_tiles(float *total, const w2v_term *terms, long count, long column, long size) {
    for (; column + VECS * LANES <= size; column += VECS * LANES) {
        Vec sums[VECS] = {};
        for (long t = 0; t < count; t++) {
            const float *values = terms[t].row + column;
            UNROLLED for (int v = 0; v < VECS; v++) {
                sums[v] += splat(terms[t].scale) * load(values + v * LANES);
            }
        }
        UNROLLED for (int v = 0; v < VECS; v++) {
            float *values = total + column + v * LANES;
            store(values, load(values) + sums[v]);
        }
    }
    return column;
}

static void scale_to_unit(float *row, long size) {
    Vec squares = {};
    long column = 0;
    for (; column + LANES <= size; column += LANES) {
        squares += load(row + column) * load(row + column);
    }
    float total = sum(squares);
    for (; column < size; column++) total += row[column] * row[column];
    float scale = total > 0 ? 1 / __builtin_sqrtf(total) : 0;
    for (column = 0; column < size; column++) row[column] *= scale;
}

static void sum_terms(float *total, const w2v_term *terms, long count, long size, bool unit) {
    __builtin_memset(total, 0, size * sizeof(float));
    for (; count > 0; terms += RUN_LENGTH, count -= RUN_LENGTH) {
        long length = count < RUN_LENGTH ? count : RUN_LENGTH;
        long column = add_tiles<8>(total, terms, length, 0, size);
        column = add_tiles<2>(total, terms, length, column, size);
        for (column = add_tiles<1>(total, terms, length, column, size); column < size; column++) {
            float part = 0;
            for (long t = 0; t < length; t++) part += terms[t].scale * terms[t].row[column];
            total[column] += part;
        }
    }
    if (unit) scale_to_unit(total, size);
}

constexpr w2v_pooling_kernel KERNEL = {.sum_terms = sum_terms};
