/* The scalar reference set, which defines each matmul's arithmetic. It takes every block back out
 * of its strip and reads it as the file format does, sharing no unpacking code with the vector
 * sets. */
#define LANES 1
#include "backends/cpu/kernels/shared/word_parts.h"

#include "backends/cpu/strips.h"

#include <math.h>

INLINE vf vf_fma(vf a, vf b, vf c) { return (vf){fmaf(a[0], b[0], c[0])}; }
INLINE vf vf_max(vf a, vf b) { return a[0] > b[0] ? a : b; }

enum { PAGE_ROWS = 1, FLOAT_SUMS = 12, SIGNED_RAISE = 0 };

INLINE vi key_dot(vi sum, vi codes, const int8_t *x, int quad) {
    EACH(i, 4) sum += (int8_t)(codes[0] >> 8 * i) * x[4 * quad + i];
    return sum;
}
#define value_dot key_dot

#include "backends/cpu/kernels/shared/encoder_kernels.h"
#include "backends/cpu/kernels/shared/finish_kernels.h"
#include "backends/cpu/kernels/shared/page_kernels.h"
#include "backends/cpu/kernels/shared/row_kernels.h"

static void float_product(weight_type type, const strip_job *job) {
    const float *x = job->input;
    for (int r = 0; r < job->rows && !job->resume; r++)
        memset(job->out + r * job->out_stride, 0, STRIP * sizeof(float));
    for (int k = 0; k < job->columns; k++) {
        float weights[STRIP];
        blocks_decode(type, job->strip + type_bytes(type, (size_t)k * STRIP), STRIP, weights);
        for (int r = 0; r < job->rows; r++) {
            float *out = job->out + r * job->out_stride;
            for (int o = 0; o < STRIP; o++)
                out[o] = fmaf(weights[o], x[r * job->input_stride + k], out[o]);
        }
    }
}

/* Two dot products with the inputs, over some of a block's values: that of the scaled codes, and
 * that of the group offsets. */
typedef struct {
    int32_t codes, offsets;
} block_dots;

/* The row's groups are x[0], x[stride], ... */
static block_dots dots_of(const open_block *block, int first, int count, const input_group *x,
                          size_t stride) {
    block_dots dots = {0};
    for (int at = first; at < first + count; at += block->group_values) {
        const int8_t *inputs = x[at / GROUP * stride].code + at % GROUP;
        int32_t dot = 0, input_sum = 0;
        for (int i = 0; i < block->group_values; i++) {
            dot += (block->code_base + block->code[at + i]) * inputs[i];
            input_sum += inputs[i];
        }
        int g = at / block->group_values;
        dots.codes += block->group_scale[g] * dot;
        if (block->has_offset) dots.offsets += block->group_offset[g] * input_sum;
    }
    return dots;
}

/* Adds one block's product to `sum`. */
static float add_block(weight_type type, const open_block *block, const input_group *x,
                       size_t stride, float sum) {
    input_kind kind = input_kind_for(type);
    if (kind == INPUT_WIDE) {
        block_dots dots = dots_of(block, 0, WIDE, x, stride);
        float value = block->has_offset ? fmaf(block->scale, (float)dots.codes,
                                               block->offset * (float)dots.offsets)
                                        : block->scale * (float)dots.codes;
        return fmaf(value, x->scale, sum);
    }
    int span = kind == INPUT_PAIRED ? 2 * GROUP : GROUP;
    for (int first = 0; first < TYPE_INFO[type].block_values; first += span) {
        block_dots dots = dots_of(block, first, span, x, stride);
        float input_scale = x[first / GROUP * stride].scale;
        sum = fmaf((float)dots.codes, block->scale * input_scale, sum);
        if (block->has_offset) sum = fmaf(block->offset, input_scale * (float)dots.offsets, sum);
    }
    return sum;
}

static void block_product(weight_type type, const strip_job *job) {
    int values = TYPE_INFO[type].block_values;
    for (int o = 0; o < STRIP; o++) {
        float sums[TILE_ROWS] = {0};
        for (int r = 0; job->resume && r < job->rows; r++)
            sums[r] = job->out[r * job->out_stride + o];
        for (int k = 0; k < job->columns; k += values) {
            uint8_t bytes[MAX_BLOCK_BYTES];
            open_block block;
            strip_read_block(type, (strip_place){(uint8_t *)job->strip, 1}, k / values, o, bytes);
            block_open(type, bytes, &block);
            const input_group *x = (const input_group *)job->input + k / GROUP * job->rows;
            for (int r = 0; r < job->rows; r++)
                sums[r] = add_block(type, &block, x + r, (size_t)job->rows, sums[r]);
        }
        for (int r = 0; r < job->rows; r++) job->out[r * job->out_stride + o] = sums[r];
    }
}

#define SCALAR_KERNEL(type, product)                                                               \
    static void product_##type(const strip_job *job) { product(TYPE_##type, job); }

SCALAR_KERNEL(F32, float_product)
SCALAR_KERNEL(F16, float_product)
SCALAR_KERNEL(BF16, float_product)
#define BLOCK_KERNEL(name, ...) SCALAR_KERNEL(name, block_product)
EACH_GGUF_BLOCK_TYPE(BLOCK_KERNEL)
EACH_MLX_TYPE(BLOCK_KERNEL)

const kernel_set KERNELS_SCALAR = {"scalar", 1, KERNELS_IN_SCOPE};
