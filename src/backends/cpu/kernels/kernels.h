/* What a kernel set provides, and the data that kernels work on.
 *
 * Output channels lie across the SIMD lanes and inputs are broadcast, so no kernel sums across
 * lanes of a width that depends on the machine: every set gives the scalar set's bits. */
#pragma once

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/encoder.h"
#include "quant/blocks.h"

enum {
    STRIP = 32,     /* outputs that are stored and computed together; see layout.h */
    TILE_ROWS = 32, /* most rows in one call of a product kernel */
    GROUP = 32,     /* values in an input_group */
    WIDE = 256,     /* values that share a scale in INPUT_WIDE */
    LINE = STRIP * 4,
    HALF_LINE = STRIP * 2,
};

/* What a product multiplies by, which depends on the weights' type: floats, or bytes with a scale
 * for 32, 64 or 256 of them. 8-bit weights are too fine for more than 32. */
typedef enum { INPUT_FLOAT, INPUT_NARROW, INPUT_PAIRED, INPUT_WIDE, INPUT_KINDS } input_kind;

static inline input_kind input_kind_for(weight_type type) {
    int values = TYPE_INFO[type].block_values;
    if (values == 1 || values == WIDE) return values == 1 ? INPUT_FLOAT : INPUT_WIDE;
    return values > GROUP && TYPE_INFO[type].mlx_bits < 8 ? INPUT_PAIRED : INPUT_NARROW;
}

/* 32 inputs of one row in 8 bits, with the sums that take a weight type's offsets out again. */
typedef struct {
    int8_t code[GROUP];
    float scale;
    /* -centre * (sum of codes), in the form of the set's partial sums: a product that starts here
     * can leave its weights uncentred. NARROW: centres 8 and 16. WIDE: each half, centre 32. */
    int32_t start[2];
    union {
        float scaled_sum;    /* scale * (sum of codes); in PAIRED, of the pair's codes so far */
        int16_t sum_pair[2]; /* WIDE: the sums of this group and of the next but one */
    };
} input_group;

/* out[row][0..32) = strip * input[row] */
typedef struct {
    const uint8_t *strip; /* its first plane */
    int columns, rows;
    const void *input;   /* input_group [columns / GROUP][rows], or float [rows][input_stride] */
    size_t input_stride; /* in floats */
    float *out;
    size_t out_stride;
    ptrdiff_t ahead; /* reading a byte prefetches the one this far on */
    bool resume;     /* float types: carry on from the sums in `out` */
    size_t plane_stride;
} strip_job;

typedef void strip_kernel(const strip_job *job);

/* One token of DeltaNet for STRIP of a head's value dimensions, which do not affect each other:
 * state = decay * state; state += key * strength * (value - key . state); out = query . state */
typedef struct {
    float *state; /* [key_size][STRIP] */
    int key_size; /* even */
    const float *query, *key;
    float decay, beta;
    float value[STRIP], out[STRIP];
    const float *ahead; /* a state to prefetch */
} delta_job;

typedef struct {
    const char *name;
    int planes; /* that its products want a strip of quantised weights in; see layout.h */
    strip_kernel *product[TYPE_COUNT];
    /* Quantises one row into out[0], out[stride], ... */
    void (*quantise)(const float *row, int count, input_kind kind, input_group *out, size_t stride);
    /* gate = silu(gate) * up; `count` is a multiple of STRIP. */
    void (*swiglu)(float *gate, const float *up, int count);
    void (*delta)(delta_job *job);
    const attention_kernels *attention;
    const encoder_kernels *encoder;

    /* For measuring the machine; the scalar set has neither. One reads `streams` runs of memory
     * side by side; the other returns how many 8-bit multiply-adds it did. */
    int32_t (*read_streams)(const uint8_t *data, size_t stream_bytes, int streams);
    uint64_t (*multiply_only)(int rounds);
} kernel_set;

extern const kernel_set KERNELS_SCALAR, KERNELS_AVX2, KERNELS_AVXVNNI, KERNELS_AVX512, KERNELS_NEON,
    KERNELS_I8MM;

/* A set's fields from `product` on, out of the like-named functions in scope. */
#define PRODUCT_IN_SCOPE(name, ...) product_##name,
#define KERNELS_IN_SCOPE                                                                           \
    {product_F32, product_F16, product_BF16,                                                       \
     EACH_GGUF_BLOCK_TYPE(PRODUCT_IN_SCOPE) EACH_MLX_TYPE(PRODUCT_IN_SCOPE)},                      \
        quantise, swiglu, delta, &ATTENTION, &ENCODER
