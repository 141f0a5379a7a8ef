/* The primitives that the AVX2 and AVX-VNNI sets share: all but their 8-bit multiplies. */
#pragma once

#define LANES 8
#include "backends/cpu/kernels/shared/vector.h"

#include <immintrin.h>

#define VECTOR_REGISTER "x"
/* An assembly operand: four codes in memory. */
#define QUAD(x, quad) "m"(*(const int8_t(*)[4])((x) + 4 * (quad)))

enum { PANELS = 1, CHAINS = 4, FLOAT_SUMS = 12, PAGE_ROWS = 4 };

INLINE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE vf vf_from_f16(const void *at) { return _mm256_cvtph_ps(_mm_loadu_si128(at)); }
INLINE vf vf_from_bf16(const void *at) {
    return (vf)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(at)), 16);
}

INLINE vi pair_dot(vi pairs, const int16_t *x) {
    return (vi)_mm256_madd_epi16((__m256i)pairs, (__m256i)vi_all(quad_at((const int8_t *)x, 0)));
}

INLINE vi pick_bytes(vi table, vi indices) {
    return (vi)_mm256_shuffle_epi8((__m256i)table, (__m256i)indices);
}

INLINE __m128i with_lane(__m128i four, int lane, uint32_t value) {
    switch (lane) {
    case 0: return _mm_cvtsi32_si128((int)value);
    case 1: return _mm_insert_epi32(four, (int)value, 1);
    case 2: return _mm_insert_epi32(four, (int)value, 2);
    default: return _mm_insert_epi32(four, (int)value, 3);
    }
}

/* On Zen 3, loading lane by lane is 1.7 times as fast as the gather instruction. */
INLINE void look_up_pairs(codebook book, const vi *pairs, vi out[2]) {
    const uint32_t *table = book.entries;
    __m128i lows[2] = {{0}}, highs[2] = {{0}};
    EACH(lane, LANES) {
        size_t pair = (uint32_t)quad_at((const int8_t *)pairs, lane);
        __asm__("" : "+r"(pair)); /* one load for both indices, since loads are the bottleneck */
        lows[lane / 4] = with_lane(lows[lane / 4], lane % 4, table[pair & 0xFFFF]);
        highs[lane / 4] = with_lane(highs[lane / 4], lane % 4, table[pair >> 16]);
    }
    out[0] = (vi)_mm256_set_m128i(lows[1], lows[0]);
    out[1] = (vi)_mm256_set_m128i(highs[1], highs[0]);
}
