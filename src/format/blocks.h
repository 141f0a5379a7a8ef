/* Weight types: plain floats, and GGUF's block formats. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A block's bytes, in order (d and m are F16):
 *   Q8_0  d, 32 signed bytes            Q4_K  d, m, 12 of 6-bit scales and mins, 128 of nibbles
 *   Q4_0  d, 16 of nibbles              Q5_K  d, m, the same 12, 32 of fifth bits, 128 of nibbles
 *   Q4_1  d, m, 16 of nibbles           Q6_K  128 of nibbles, 64 of bit pairs, 16 signed scales, d
 *   Q5_0  d, 4 of fifth bits, 16 of nibbles
 *   Q5_1  d, m, 4 of fifth bits, 16 of nibbles */
typedef enum {
    TYPE_F32,
    TYPE_F16,
    TYPE_BF16,
    TYPE_Q8_0,
    TYPE_Q4_0,
    TYPE_Q4_1,
    TYPE_Q5_0,
    TYPE_Q5_1,
    TYPE_Q4_K,
    TYPE_Q5_K,
    TYPE_Q6_K,
    TYPE_COUNT
} weight_type;

enum { MAX_BLOCK_VALUES = 256, MAX_BLOCK_BYTES = 210 };

typedef struct {
    const char *name;
    int block_values, block_bytes; /* a float type has blocks of one value */
} type_info;

extern const type_info TYPE_INFO[TYPE_COUNT];

static inline bool type_is_float(weight_type type) { return TYPE_INFO[type].block_values == 1; }

/* `values` is a whole number of blocks. */
static inline size_t type_bytes(weight_type type, size_t values) {
    return values / (size_t)TYPE_INFO[type].block_values * (size_t)TYPE_INFO[type].block_bytes;
}

/* A quantised block spelled out. Value i, in group g = i / group_values, is
 * scale * group_scale[g] * code[i] + offset * group_offset[g]. */
typedef struct {
    float scale, offset;
    bool has_offset;
    int group_values;
    int8_t group_scale[16], group_offset[16];
    int8_t code[MAX_BLOCK_VALUES];
} open_block;

void block_open(weight_type type, const uint8_t *block, open_block *out);
/* Decodes `count` values, a whole number of blocks. */
void blocks_decode(weight_type type, const void *blocks, size_t count, float *out);
