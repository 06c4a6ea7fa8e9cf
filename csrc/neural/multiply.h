// Matrix products for a left operand of few rows, such as one time step's. BLAS packs the right
// operand at every call, which for such a product takes as long as the arithmetic.

constexpr int PANEL_VECS = 2, PANEL = PANEL_VECS * LANES, PANEL_BYTES = PANEL * sizeof(float);
constexpr int TILE_ROWS = REGISTERS == 32 ? 8 : 6;
// BLOCK_DEPTH rows of a panel fit in L1 cache, and BLOCK_ROWS of the left operand in L2.
constexpr long BLOCK_DEPTH = 320, BLOCK_ROWS = 24 * TILE_ROWS;
// The rows of a matrix that is not packed have a large stride, so a block has fewer of them.
constexpr long UNPACKED_DEPTH = 32;

INLINE long min_long(long a, long b) { return a < b ? a : b; }

// The size of the next chunk, when `remaining` is split evenly into chunks of at most `max_size`.
INLINE long get_chunk_size(long remaining, long max_size) {
    long chunk_count = (remaining + max_size - 1) / max_size;
    return (remaining + chunk_count - 1) / chunk_count;
}

INLINE w2v_matrix get_block(const w2v_matrix &matrix, long row, long rows, long column,
                            long columns) {
    float *origin = matrix.values + row * matrix.row_stride + column * matrix.column_stride;
    return {origin, rows, columns, matrix.row_stride, matrix.column_stride};
}

INLINE void pack_block(const w2v_matrix &block, float *panel) {
    if (block.columns == PANEL && block.column_stride == 1) {
        for (long k = 0; k < block.rows; k++)
            __builtin_memcpy(panel + k * PANEL, block.values + k * block.row_stride, PANEL_BYTES);
        return;
    }
    if (block.columns < PANEL) __builtin_memset(panel, 0, block.rows * PANEL_BYTES);
    for (long j = 0; j < block.columns; j++)
        for (long k = 0; k < block.rows; k++)
            panel[k * PANEL + j] = block.values[k * block.row_stride + j * block.column_stride];
}

static w2v_panels pack(const w2v_matrix *right, float *memory) {
    for (long column = 0; column < right->columns; column += PANEL) {
        for (long k = 0; k < right->rows; k += BLOCK_DEPTH) {
            const long rows = min_long(BLOCK_DEPTH, right->rows - k);
            pack_block(get_block(*right, k, rows, column, min_long(PANEL, right->columns - column)),
                       memory + column * right->rows + k * PANEL);
        }
    }
    return {memory, PANEL, right->rows * PANEL};
}

// Some rows and whole panels of the result, summed over part of the depth.
struct Strip {
    w2v_matrix left, result;
    w2v_panels right;
    const float *initial;  // the initial values of the sums, or null for zeros
    long initial_stride;
};

template <int ROWS>
INLINE void multiply_tile(const Strip &strip, long column, long columns) {
    Vec sums[ROWS][PANEL_VECS] = {};
    const float *left = strip.left.values;
    const float *panel = strip.right.values + column / PANEL * strip.right.panel_stride;
    _Pragma("GCC unroll 2")
    for (long k = strip.left.columns; k > 0; k--) {
        Vec right[PANEL_VECS];
        EACH(j, PANEL_VECS) right[j] = load(panel + j * LANES);
        EACH(i, ROWS) {
            Vec factor = splat(left[i * strip.left.row_stride]);
            EACH(j, PANEL_VECS) sums[i][j] += factor * right[j];
        }
        left += strip.left.column_stride, panel += strip.right.row_stride;
    }
    if (strip.initial) {
        EACH(i, ROWS) EACH(j, PANEL_VECS) {
            const Span span{column + j * LANES, columns - j * LANES};
            sums[i][j] += span(strip.initial + i * strip.initial_stride);
        }
    }
    EACH(i, ROWS) EACH(j, PANEL_VECS) {
        const Span span{column + j * LANES, columns - j * LANES};
        span.write(strip.result.values + i * strip.result.row_stride, sums[i][j]);
    }
}

template <int ROWS = TILE_ROWS>
static void multiply_strip(const Strip &argument) {
    if constexpr (ROWS > 1) {
        if (argument.left.rows < ROWS) return multiply_strip<ROWS - 1>(argument);
    }
    const Strip strip = argument;  // a local copy, which no store can alias
    const long tail_start = strip.result.columns / PANEL * PANEL;
    const long remainder = strip.result.columns - tail_start;
    for (long column = 0; column < tail_start; column += PANEL)
        multiply_tile<ROWS>(strip, column, PANEL);
    if (remainder) multiply_tile<ROWS>(strip, tail_start, remainder);
}

static void multiply_block(const w2v_matrix &left, const w2v_panels &right, const float *bias,
                           const w2v_matrix &result) {
    const long max_depth = right.row_stride == PANEL ? BLOCK_DEPTH : UNPACKED_DEPTH;
    for (long k = 0, depth; k < left.columns; k += depth) {
        depth = get_chunk_size(left.columns - k, max_depth);
        const long width = BLOCK_DEPTH / depth * PANEL;
        for (long column = 0; column < result.columns; column += width) {
            const long columns = min_long(width, result.columns - column);
            const float *panel = right.values + column / PANEL * right.panel_stride;
            for (long row = 0, rows; row < left.rows; row += rows) {
                rows = get_chunk_size(left.rows - row, TILE_ROWS);
                Strip strip = {get_block(left, row, rows, k, depth),
                               get_block(result, row, rows, column, columns),
                               {panel + k * right.row_stride, right.row_stride,
                                right.panel_stride}};
                if (k) {
                    strip.initial = strip.result.values, strip.initial_stride = result.row_stride;
                } else if (bias) {
                    strip.initial = bias + column;
                }
                multiply_strip(strip);
            }
        }
    }
}

static void multiply(const w2v_matrix *left, const w2v_panels *right, const float *bias,
                     const w2v_matrix *result) {
    for (long row = 0; row < left->rows; row += BLOCK_ROWS) {
        const long rows = min_long(BLOCK_ROWS, left->rows - row);
        multiply_block(get_block(*left, row, rows, 0, left->columns), *right, bias,
                       get_block(*result, row, rows, 0, result->columns));
    }
}

constexpr int DOT_LEFTS = 3, DOT_RIGHTS = 4;

template <int LEFTS = DOT_LEFTS, int RIGHTS = DOT_RIGHTS>
INLINE void multiply_transposed_tile(const w2v_matrix &left, const w2v_matrix &right,
                                     const w2v_matrix &result) {
    if constexpr (RIGHTS > 1) {
        if (right.rows == 1) return multiply_transposed_tile<LEFTS, 1>(left, right, result);
    }
    if constexpr (LEFTS > 1) {
        if (left.rows < LEFTS)
            return multiply_transposed_tile<LEFTS - 1, RIGHTS>(left, right, result);
    }
    Vec sums[LEFTS][RIGHTS] = {};
    FOR_SPANS(span, left.columns, {
        Vec factors[LEFTS];
        EACH(i, LEFTS) factors[i] = span(left.values + i * left.row_stride);
        EACH(j, RIGHTS) {
            Vec other = span(right.values + j * right.row_stride);
            KEEP_IN_REGISTER(other);
            EACH(i, LEFTS) sums[i][j] += factors[i] * other;
        }
    });
    EACH(i, LEFTS) EACH(j, RIGHTS) result.values[i * result.row_stride + j] = sum(sums[i][j]);
}

static void multiply_transposed(const w2v_matrix *left, const w2v_matrix *right,
                                const w2v_matrix *result) {
    for (long j = 0, right_rows; j < right->rows; j += right_rows) {
        right_rows = right->rows - j >= DOT_RIGHTS ? DOT_RIGHTS : 1;
        for (long i = 0; i < left->rows; i += DOT_LEFTS) {
            const long left_rows = min_long(DOT_LEFTS, left->rows - i);
            multiply_transposed_tile(get_block(*left, i, left_rows, 0, left->columns),
                                     get_block(*right, j, right_rows, 0, left->columns),
                                     get_block(*result, i, left_rows, j, right_rows));
        }
    }
}
