/* Weight types: plain floats, GGUF's block formats, and MLX's (mlx_blocks.h). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* X(name, bits, group, scale type) for each MLX type. The names run like MLX4_64_BF16. */
#define EACH_MLX_SCALE_TYPE(X, bits, group)                                                        \
    X(MLX##bits##_##group##_F16, bits, group, F16)                                                 \
    X(MLX##bits##_##group##_BF16, bits, group, BF16)                                               \
    X(MLX##bits##_##group##_F32, bits, group, F32)
#define EACH_MLX_GROUP(X, bits)                                                                    \
    EACH_MLX_SCALE_TYPE(X, bits, 32)                                                               \
    EACH_MLX_SCALE_TYPE(X, bits, 64) EACH_MLX_SCALE_TYPE(X, bits, 128)
#define EACH_MLX_TYPE(X)                                                                           \
    EACH_MLX_GROUP(X, 2)                                                                           \
    EACH_MLX_GROUP(X, 3)                                                                           \
    EACH_MLX_GROUP(X, 4) EACH_MLX_GROUP(X, 5) EACH_MLX_GROUP(X, 6) EACH_MLX_GROUP(X, 8)

/* X(name, values, bytes) for each of GGUF's block types. Each comment lists a block's fields in
 * order, with their sizes in bytes. d (the scale) and m (the min) are F16. */
#define EACH_GGUF_BLOCK_TYPE(X)                                                                    \
    X(Q8_0, 32, 34)     /* d, 32 signed bytes */                                                   \
    X(Q4_0, 32, 18)     /* d, 16 of nibbles */                                                     \
    X(Q4_1, 32, 20)     /* d, m, 16 of nibbles */                                                  \
    X(Q5_0, 32, 22)     /* d, 4 of fifth bits, 16 of nibbles */                                    \
    X(Q5_1, 32, 24)     /* d, m, 4 of fifth bits, 16 of nibbles */                                 \
    X(Q4_K, 256, 144)   /* d, m, 12 of 6-bit scales and mins, 128 of nibbles */                    \
    X(Q5_K, 256, 176)   /* d, m, the same 12, 32 of fifth bits, 128 of nibbles */                  \
    X(Q6_K, 256, 210)   /* 128 of nibbles, 64 of bit pairs, 16 signed scales, d */                 \
    X(Q2_K, 256, 84)    /* 16 of 4-bit scales and mins, 64 of bit pairs, d, m */                   \
    X(Q3_K, 256, 110)   /* 32 of third bits, 64 of bit pairs, 12 of scales, d */                   \
    X(IQ4_NL, 32, 18)   /* d, 16 of nibbles */                                                     \
    X(IQ4_XS, 256, 136) /* d, 2 + 4 of 6-bit scales, 128 of nibbles */                             \
    X(IQ3_S, 256, 110)  /* d, 64 + 8 of indices, 32 of signs, 4 of scales */                       \
    X(IQ3_XXS, 256, 98) /* d, 64 of indices, 32 of signs and scales */                             \
    X(IQ2_S, 256, 82)   /* d, 32 of indices, 32 of signs, 8 more of indices, 8 of scales */        \
    X(IQ2_XS, 256, 74)  /* d, 64 of indices and signs, 8 of scales */                              \
    X(IQ2_XXS, 256, 66) /* d, 8 times: 4 of indices, 4 of signs and a scale */                     \
    X(IQ1_S, 256, 50)   /* d, 32 of indices, 16 of their high bits, signs and scales */            \
    X(IQ1_M, 256, 56)   /* 32 of indices, 16 of high bits and signs, 8 of scales and d */

#define TYPE_ENUMERATOR(name, ...) TYPE_##name,
typedef enum {
    TYPE_F32,
    TYPE_F16,
    TYPE_BF16,
    EACH_GGUF_BLOCK_TYPE(TYPE_ENUMERATOR) EACH_MLX_TYPE(TYPE_ENUMERATOR) TYPE_COUNT
} weight_type;

#define FLOAT_BYTES(type) ((type) == TYPE_F32 ? 4 : 2)

enum { MAX_BLOCK_VALUES = 256, MAX_BLOCK_BYTES = 210 };

typedef struct {
    const char *name;
    int block_values, block_bytes; /* a float type has blocks of one value */
    int mlx_bits;
    weight_type mlx_scale_type;
} type_info;

extern const type_info TYPE_INFO[TYPE_COUNT];

static inline bool type_is_float(weight_type type) { return TYPE_INFO[type].block_values == 1; }
static inline bool type_is_mlx(weight_type type) { return TYPE_INFO[type].mlx_bits != 0; }

/* `values` is a whole number of blocks. */
static inline size_t type_bytes(weight_type type, size_t values) {
    return values / (size_t)TYPE_INFO[type].block_values * (size_t)TYPE_INFO[type].block_bytes;
}

/* A quantised block, unpacked. Value i, in group g = i / group_values, is scale * group_scale[g] *
 * (code_base + code[i]) + offset * group_offset[g]. */
typedef struct {
    float scale, offset;
    bool has_offset;
    int group_values, code_base;
    int8_t group_scale[16], group_offset[16];
    int8_t code[MAX_BLOCK_VALUES];
} open_block;

/* `count` bits from bit `first` of a little-endian stream. They span at most two bytes. */
static inline int bits_at(const uint8_t *bytes, int first, int count) {
    unsigned pair = bytes[first / 8] | (unsigned)bytes[(first + count - 1) / 8] << 8;
    return (int)(pair >> first % 8 & ((1U << count) - 1));
}

void block_open(weight_type type, const uint8_t *block, open_block *out);
/* Dequantises `count` values, a whole number of blocks. */
void blocks_decode(weight_type type, const void *blocks, size_t count, float *out);
