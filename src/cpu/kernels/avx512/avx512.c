/* AVX-512 with VNNI. A whole strip's group, 16 registers, stays unpacked. */
#define LANES 16
#include "cpu/kernels/shared/word_parts.h"

#ifdef BOUGH_EMULATE_AVX512 /* lets the tests run this file where the instructions are missing */
#include "emulated_avx512.h"
#else
#include <immintrin.h>
#define VECTOR_REGISTER "v"
#endif

enum { PANELS = 2, CHAINS = 4, FLOAT_SUMS = 24, SIGNED_RAISE = 128 };

INLINE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE vf vf_from_f16(const void *at) { return _mm512_cvtph_ps(_mm256_loadu_si256(at)); }
INLINE vf vf_from_bf16(const void *at) {
    return (vf)vi_shift((vi)_mm512_cvtepu16_epi32(_mm256_loadu_si256(at)), 16);
}

INLINE vi part_dot(vi part, vi codes, const int8_t *x, int quad) {
    return (vi)_mm512_dpbusd_epi32((__m512i)part, (__m512i)codes,
                                   (__m512i)vi_all(quad_at(x, quad)));
}

INLINE vi part_first(vi codes, const int8_t *x, int quad) {
    return part_dot((vi){0}, codes, x, quad);
}

INLINE vi pair_dot(vi pairs, const int16_t *x) {
    return (vi)_mm512_madd_epi16((__m512i)pairs, (__m512i)vi_all(quad_at((const int8_t *)x, 0)));
}

INLINE vi pick_bytes(vi table, vi indices) {
    return (vi)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}

INLINE void look_up_pairs(const uint32_t *table, const vi *pairs, vi out[2]) {
    out[0] = (vi)_mm512_i32gather_epi32((__m512i)(*pairs & 0xFFFF), table, 4);
    out[1] = (vi)_mm512_i32gather_epi32((__m512i)vi_shift(*pairs, -16), table, 4);
}

#include "cpu/kernels/shared/block_products.h"
#include "cpu/kernels/shared/float_products.h"
#include "cpu/kernels/shared/limit_kernels.h"
#include "cpu/kernels/shared/row_kernels.h"

const kernel_set KERNELS_AVX512 = {"avx512", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};
