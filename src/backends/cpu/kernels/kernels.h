/* The interface of a kernel set, which has the kernels for one instruction set, and the data that
 * they work on. The matmul kernels are called "products".
 *
 * Output channels lie across the SIMD lanes and inputs are broadcast, so no kernel sums across
 * lanes of a width that depends on the machine: every set gives the scalar set's bits. */
#pragma once

#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/encoder.h"
#include "backends/cpu/kernels/finish.h"
#include "quant/blocks.h"

enum {
    STRIP = 32,     /* outputs that are stored and computed together; see layout.h */
    TILE_ROWS = 32, /* most rows in one call of a matmul kernel */
    GROUP = 32,     /* values in an input_group */
    WIDE = 256,     /* values that share a scale in INPUT_WIDE */
    LINE = STRIP * 4,
    HALF_LINE = STRIP * 2,
};

/* The form of a matmul's activations, which depends on the weights' type: floats, or 8-bit codes
 * with a scale for every 32 (NARROW), 64 (PAIRED) or 256 (WIDE) values. 8-bit weights are precise
 * enough to need a scale for every 32. */
typedef enum { INPUT_FLOAT, INPUT_NARROW, INPUT_PAIRED, INPUT_WIDE, INPUT_KINDS } input_kind;

static inline input_kind input_kind_for(weight_type type) {
    int values = TYPE_INFO[type].block_values;
    if (values == 1 || values == WIDE) return values == 1 ? INPUT_FLOAT : INPUT_WIDE;
    return values > GROUP && TYPE_INFO[type].mlx_bits < 8 ? INPUT_PAIRED : INPUT_NARROW;
}

/* 32 activations of one row, quantised to 8 bits, with the sums that correct for a weight type's
 * zero point and offsets. */
typedef struct {
    int8_t code[GROUP];
    float scale;
    /* -centre * (sum of codes), in the form of the set's partial sums. A dot product that starts
     * from this need not subtract the zero point, or "centre", from its weights. NARROW has it for
     * centres 8 and 16. WIDE has it for each half of the group, with centre 32. */
    int32_t start[2];
    union {
        float scaled_sum;    /* scale * (sum of codes); in PAIRED, of the pair's codes so far */
        int16_t sum_pair[2]; /* WIDE: the sums of codes of this group, g, and of group g + 2 */
    };
} input_group;

/* A matmul of one strip with a tile of rows: out[row][0..32) = strip * input[row]. */
typedef struct {
    const uint8_t *strip; /* its first plane */
    int columns, rows;
    const void *input;   /* input_group [columns / GROUP][rows], or float [rows][input_stride] */
    size_t input_stride; /* in floats */
    float *out;
    size_t out_stride;
    ptrdiff_t ahead; /* the prefetch distance, in bytes */
    bool resume;     /* add to the sums that are in `out` */
    size_t plane_stride;
} strip_job;

typedef void strip_kernel(const strip_job *job);

/* One token of DeltaNet for STRIP of a head's value dimensions, which are independent: state =
 * decay * state, then state += key * beta * (value - key . state), then out = query . state. */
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
    int planes; /* how many planes a strip of quantised weights is cut into; see layout.h */
    strip_kernel *product[TYPE_COUNT];
    /* Quantises one row into out[0], out[stride], ... */
    void (*quantise)(const float *row, int count, input_kind kind, input_group *out, size_t stride);
    void (*finish)(const finish_job *job);
    /* Leaves the result in `gate`. `count` is a multiple of STRIP. */
    void (*join_gate)(gate_kind kind, float *gate, const float *up, int count);
    void (*delta)(delta_job *job);
    const attention_kernels *attention;
    const encoder_kernels *encoder;

    /* Roofline probes, which the scalar set lacks. read_streams reads `streams` runs of memory side
     * by side, prefetching `ahead` bytes unless that is 0; multiply_only returns how many 8-bit
     * multiply-adds it did. */
    int32_t (*read_streams)(const uint8_t *data, size_t stream_bytes, int streams, int ahead);
    uint64_t (*multiply_only)(int rounds);
} kernel_set;

extern const kernel_set KERNELS_SCALAR, KERNELS_AVX2, KERNELS_AVXVNNI, KERNELS_AVX512, KERNELS_NEON,
    KERNELS_I8MM;

/* Initialises a set's fields from `product` on, with the functions of those names that are in
 * scope. */
#define PRODUCT_IN_SCOPE(name, ...) product_##name,
#define KERNELS_IN_SCOPE                                                                           \
    {product_F32, product_F16, product_BF16,                                                       \
     EACH_GGUF_BLOCK_TYPE(PRODUCT_IN_SCOPE) EACH_MLX_TYPE(PRODUCT_IN_SCOPE)},                      \
        quantise, finish, join_gate, delta, &ATTENTION, &ENCODER
