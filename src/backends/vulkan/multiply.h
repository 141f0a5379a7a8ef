/* Records the two matmul kernels, which shaders/product.glsl describes. */
#pragma once

#include "backends/vulkan/frame.h"
#include "backends/vulkan/weights.h"

/* The parameters of one matmul that a kernel reads from the device's memory and not from push
 * constants: all those that it needs only late. */
typedef struct {
    handover next;
    gpu_address bias, codebook;
    uint32_t codebook_words, outputs, stride;
    uint32_t bias_stride; /* a bias is [output][expert], so this counts the experts, or is 1 */
    uint32_t normed, curve, join;
    float epsilon, scale, cap;
} finish;

/* Up to MAX_PRODUCTS matmuls that share one input. */
typedef struct {
    int count;
    const device_weight *matrices[MAX_PRODUCTS];
    gpu_address outs[MAX_PRODUCTS];
    gpu_address finishes; /* one for each */
    gpu_address operand;
    bool gated; /* the two matrices are a gate and its up matrix */
    int rows;   /* of each output */
    bool tiled;
    /* For stacks of experts: moe_sort.comp's tiles, and how many output rows share an input row. */
    gpu_address tiles;
    int tile_count, sharing;
} multiplication;

/* Whether this many rows are better served by the tiled kernel. No bit depends on the choice. */
bool multiply_in_tiles(const gpu *device, int rows);
/* The most rows that a workgroup takes. */
int multiply_height(const gpu *device, bool tiled);
void multiply_record(const gpu *device, gpu_commands *commands, const multiplication *work);
