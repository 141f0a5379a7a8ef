/* Stands in for <immintrin.h> in avx512_on_simde.c. */
#pragma once

#include "quant/half.h"

#include <math.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/test.h>

#define VECTOR_REGISTER "m"
#define __m512i simde__m512i
#define _mm512_mask_blend_epi16 simde_mm512_mask_blend_epi16
#define _mm512_permutex2var_epi16 simde_mm512_permutex2var_epi16
#define _mm512_test_epi16_mask simde_mm512_test_epi16_mask
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_max_ps simde_mm512_max_ps
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8

static inline vi add_byte_products(vi sums, vi unsigned_bytes, vi signed_bytes) {
    return (vi)simde_mm512_dpbusd_epi32((__m512i)sums, (__m512i)unsigned_bytes,
                                        (__m512i)signed_bytes);
}

/* SIMDe lacks the conversions and the gather, and its FMA rounds twice. */
static inline const uint8_t *_mm256_loadu_si256(const void *at) { return at; }

static inline vi _mm512_cvtepu16_epi32(const uint8_t *halves) {
    vi out = {0};
    for (int i = 0; i < LANES; i++) out[i] = half_at(halves + 2 * i);
    return out;
}

static inline vf _mm512_cvtph_ps(const uint8_t *halves) {
    vf out = {0};
    for (int i = 0; i < LANES; i++) out[i] = float_from_f16(half_at(halves + 2 * i));
    return out;
}

static inline vf _mm512_fmadd_ps(vf a, vf b, vf c) {
    for (int i = 0; i < LANES; i++) c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

static inline vi _mm512_i32gather_epi32(__m512i indices, const void *table, int scale) {
    vi out = {0};
    for (int i = 0; i < LANES; i++)
        out[i] = quad_at((const int8_t *)table + ((vi)indices)[i] * scale, 0);
    return out;
}
