/* What follows a matmul's sums. */
#pragma once

#include "plan/activation.h"

#include <stdbool.h>
#include <stddef.h>

/* scale * activate(sums[row] + bias) is stored in out[row][0..STRIP), or added to it. */
typedef struct {
    const float *sums; /* [row][STRIP] */
    int rows;
    const float *bias; /* may be NULL */
    activation activate;
    float scale;
    bool accumulate;
    float *out; /* may be `sums` */
    size_t out_stride;
} finish_job;
