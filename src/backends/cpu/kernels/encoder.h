/* The kernels that encoders add: bias and GELU, layer norm, and unmasked attention. */
#pragma once

#include <stddef.h>

typedef enum { FINISH_STORE, FINISH_ADD, FINISH_GELU, FINISH_GELU_TANH } finish_kind;

/* The end of a matmul: sums[row] + bias is stored in out[row][0..STRIP), added to it, or stored
 * after a GELU. */
typedef struct {
    finish_kind kind;
    const float *sums; /* [row][STRIP] */
    const float *bias; /* may be NULL */
    int rows;
    float *out; /* may be `sums` */
    size_t out_stride;
} finish_job;

/* Attention of STRIP queries to all of a segment's keys. Each query has a SIMD lane, so a head of
 * any size fills the vectors, and no horizontal sum is needed. */
typedef struct {
    const float *queries;       /* [size][STRIP], already scaled */
    const float *keys, *values; /* [count][size] */
    int size, count;
    float *out; /* [size][STRIP] */
} segment_job;

typedef struct {
    void (*finish)(const finish_job *job);
    void (*attend)(const segment_job *job);
    /* `out` may be `in`. */
    void (*layer_norm)(const float *in, const float *weights, const float *bias, int count,
                       float epsilon, float *out);
} encoder_kernels;
