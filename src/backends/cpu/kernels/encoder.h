/* The kernels that encoders add. */
#pragma once

#include <stddef.h>

typedef enum { FINISH_STORE, FINISH_ADD, FINISH_GELU, FINISH_GELU_TANH } finish_kind;

/* out[row][0..STRIP) takes sums[row] + bias, in one of those ways. */
typedef struct {
    finish_kind kind;
    const float *sums; /* [row][STRIP] */
    const float *bias; /* may be NULL */
    int rows;
    float *out; /* may be `sums` */
    size_t out_stride;
} finish_job;

/* Attention of STRIP queries to all of a segment's keys. The queries lie across the lanes, so a
 * head of any size fills them, and no sum crosses them. */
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
