/* The kernels that encoders add: layer norm and unmasked attention. */
#pragma once

/* Attention of STRIP queries to all of a segment's keys. Each query has a SIMD lane, so a head of
 * any size fills the vectors, and no horizontal sum is needed. */
typedef struct {
    const float *queries;       /* [size][STRIP], already scaled */
    const float *keys, *values; /* [count][size] */
    int size, count;
    float *out; /* [size][STRIP] */
} segment_job;

typedef struct {
    void (*attend)(const segment_job *job);
    /* `out` may be `in`. */
    void (*layer_norm)(const float *in, const float *weights, const float *bias, int count,
                       float epsilon, float *out);
} encoder_kernels;
