/* What the matmul loops need to know about a weight type. Kernels pass constant types, so all of
 * this is folded at compile time. One type of each bit width stands for all of MLX's; its kernel
 * takes the other parameters at run time. */
#pragma once

#include "backends/cpu/kernels/layout.h"

typedef enum {
    PLAIN,    /* unsigned codes */
    CENTRE_8, /* unsigned codes with this zero point */
    CENTRE_16,
    CENTRE_32,
    SIGNED, /* signed bytes */
} code_form;

typedef struct {
    code_form form;
    int safe_quads;  /* how many quads a 16-bit part can sum, for the worst codes and inputs */
    int scales;      /* integer scales in a group of 32 values: 0, 1 or 2 */
    bool has_offset; /* as in open_block */
    int halves;      /* 16-bit fields before the words */
    int codes_at;    /* the first word of codes */
    int dense_bits;  /* the bits of a code if they are in dense groups (layout.h), or 0 */
} block_traits;

INLINE block_traits traits_of(weight_type type) {
    switch (type) {
    // clang-format off
    /*                                               form    safe scales offset halves at dense */
    case TYPE_Q8_0:        return (block_traits){SIGNED,    1,   0,    false, 1,     0,  8};
    case TYPE_Q4_0:        return (block_traits){CENTRE_8,  8,   0,    false, 1,     0,  4};
    case TYPE_Q4_1:        return (block_traits){PLAIN,     8,   0,    true,  2,     0,  4};
    case TYPE_Q5_0:        return (block_traits){CENTRE_16, 8,   0,    false, 1,     0,  5};
    case TYPE_Q5_1:        return (block_traits){PLAIN,     4,   0,    true,  2,     0,  5};
    case TYPE_Q2_K:        return (block_traits){PLAIN,     8,   2,    true,  2,     4,  0};
    case TYPE_Q3_K:        return (block_traits){CENTRE_32, 4,   2,    false, 1,     0,  3};
    case TYPE_Q4_K:        return (block_traits){PLAIN,     8,   1,    true,  2,     3,  0};
    case TYPE_Q5_K:        return (block_traits){PLAIN,     4,   1,    true,  2,     3,  5};
    case TYPE_Q6_K:        return (block_traits){CENTRE_32, 4,   2,    false, 1,     0,  6};
    case TYPE_IQ4_NL:      return (block_traits){SIGNED,    1,   0,    false, 1,     0,  4};
    case TYPE_IQ4_XS:      return (block_traits){SIGNED,    1,   1,    false, 2,     1,  4};
    case TYPE_IQ3_S:       return (block_traits){CENTRE_32, 8,   1,    false, 1,     0,  0};
    case TYPE_IQ3_XXS:     return (block_traits){CENTRE_32, 4,   1,    false, 1,     0,  0};
    case TYPE_IQ2_S:
    case TYPE_IQ2_XS:      return (block_traits){SIGNED,    2,   2,    false, 1,     0,  0};
    case TYPE_IQ2_XXS:     return (block_traits){SIGNED,    2,   1,    false, 1,     0,  0};
    case TYPE_IQ1_S:       return (block_traits){CENTRE_32, 8,   1,    false, 1,     0,  0};
    case TYPE_IQ1_M:       return (block_traits){CENTRE_32, 8,   2,    false, 0,     0,  0};
    case TYPE_MLX2_32_F16: return (block_traits){PLAIN,     8,   0,    true,  2,     0,  2};
    case TYPE_MLX3_32_F16: return (block_traits){PLAIN,     8,   0,    true,  2,     0,  3};
    case TYPE_MLX4_32_F16: return (block_traits){PLAIN,     8,   0,    true,  2,     0,  4};
    case TYPE_MLX5_32_F16: return (block_traits){PLAIN,     4,   0,    true,  2,     0,  5};
    case TYPE_MLX6_32_F16: return (block_traits){PLAIN,     2,   0,    true,  2,     0,  6};
    default:               return (block_traits){SIGNED,    1,   0,    true,  2,     0,  8};
        // clang-format on
    }
}
