/* The primitives of both Arm sets. */
#pragma once

#define LANES 4
#include "backends/cpu/kernels/shared/word_parts.h"

#include <arm_neon.h>

#define VECTOR_REGISTER "w"
enum { PANELS = 2, CHAINS = 4, FLOAT_SUMS = 20, SIGNED_RAISE = 0 };

INLINE vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
INLINE vf vf_max(vf a, vf b) { return vmaxnmq_f32(a, b); }
INLINE vf vf_from_f16(const void *at) { return vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(at))); }
INLINE vf vf_from_bf16(const void *at) {
    return (vf)vshll_n_u16(vreinterpret_u16_u8(vld1_u8(at)), 16);
}

/* With the intrinsic, gcc spills the codes. */
#define ADD_DOT(part, codes, inputs, lane)                                                         \
    __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(part) : "w"(codes), "w"(inputs))

/* One load serves four quads, since the instruction picks its lane. */
INLINE vi part_dot(vi part, vi codes, const int8_t *x, int quad) {
    int8x16_t inputs = vld1q_s8(x + quad / 4 * 16);
    switch (quad % 4) {
    case 0: ADD_DOT(part, codes, inputs, 0); break;
    case 1: ADD_DOT(part, codes, inputs, 1); break;
    case 2: ADD_DOT(part, codes, inputs, 2); break;
    default: ADD_DOT(part, codes, inputs, 3); break;
    }
    return part;
}

INLINE vi part_first(vi codes, const int8_t *x, int quad) {
    return part_dot((vi){0}, codes, x, quad);
}

enum { PAGE_ROWS = 8 };
#define key_dot part_dot
#define value_dot part_dot

INLINE vi pair_dot(vi pairs, const int16_t *x) {
    return vmlal_n_s16(vmull_n_s16(vmovn_s32(pairs), x[0]), vshrn_n_s32(pairs, 16), x[1]);
}

INLINE vi pick_bytes(vi table, vi indices) {
    return (vi)vqtbl1q_u8((uint8x16_t)table, (uint8x16_t)indices);
}

INLINE void look_up_pairs(codebook book, const vi *pairs, vi out[2]) {
    const uint32_t *table = book.entries;
    uint16_t indices[LANES][2];
    memcpy(indices, pairs, sizeof indices);
    EACH(i, 2)
        out[i] = (vi)(vu){table[indices[0][i]], table[indices[1][i]], table[indices[2][i]],
                          table[indices[3][i]]};
}
