// Weighted sums of rows of any size and alignment, for each instruction set.
#pragma once

#include "../train/kernel.h"

typedef struct {
    const float *row;
    float scale;
} w2v_term;

typedef struct {
    // Writes the sum of the scaled rows. With `unit`, a sum other than zero gets norm 1.
    void (*sum_terms)(float *total, const w2v_term *terms, long count, long size, bool unit);
} w2v_pooling_kernel;

#define BODY "pooling/body.h"
#include "../targets.h"
