// The scans of a search over rows of any size and alignment, as their callers see them.
#pragma once

#include <stdint.h>

enum { W2V_LARGEST_CODE = 127 };

typedef struct {
    // products[p * count + r] = vector p . row r. A row's result does not depend on its index.
    // Unless `squares` is null, it receives each row's squared norm.
    void (*dots)(const float *vectors, long vector_count, const float *rows, long stride,
                 long count, long size, float *products, float *squares);
    // Rounds `scale` times the row to whole steps, and returns the step.
    float (*quantize)(const float *row, float scale, long size, int8_t *codes);
    // The query holds its even columns, then its odd ones.
    void (*code_dots)(const int16_t *query, const int8_t *codes, long count, long width,
                      int32_t *products);
    // The sum of squares of `size` floats at any address. Every kernel gives the same bits.
    double (*squares)(const void *row, long size);
} w2v_search_kernel;

// The kernel for a level of processor.h.
const w2v_search_kernel *w2v_search_kernel_at(int level);
