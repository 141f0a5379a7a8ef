/* The kernel set for AVX-512 with VNNI. One group of a whole strip stays unpacked in 16
 * registers. */
#define LANES 16
#include "backends/cpu/kernels/shared/word_parts.h"

#ifdef BOUGH_EMULATE_AVX512 /* lets the tests run this file where the instructions are missing */
#include "emulated_avx512.h"
#else
#include <immintrin.h>
#define VECTOR_REGISTER "v"

/* With the intrinsic, gcc copies the sums between registers and spills them. */
INLINE vi add_byte_products(vi sums, vi unsigned_bytes, vi signed_bytes) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(unsigned_bytes), "v"(signed_bytes));
    return sums;
}
#endif

enum { PANELS = 2, CHAINS = 4, FLOAT_SUMS = 24, SIGNED_RAISE = 128 };

INLINE vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vf vf_max(vf a, vf b) { return _mm512_max_ps(a, b); }
INLINE vf vf_from_f16(const void *at) { return _mm512_cvtph_ps(_mm256_loadu_si256(at)); }
INLINE vf vf_from_bf16(const void *at) {
    return (vf)vi_shift((vi)_mm512_cvtepu16_epi32(_mm256_loadu_si256(at)), 16);
}

INLINE vi part_dot(vi part, vi codes, const int8_t *x, int quad) {
    return add_byte_products(part, codes, vi_all(quad_at(x, quad)));
}

INLINE vi part_first(vi codes, const int8_t *x, int quad) {
    return part_dot((vi){0}, codes, x, quad);
}

enum { PAGE_ROWS = 8 };

INLINE vi key_dot(vi sum, vi codes, const int8_t *x, int quad) {
    return part_dot(sum, codes, x, quad);
}

INLINE vi value_dot(vi sum, vi codes, const int8_t *x, int quad) {
    return add_byte_products(sum, vi_all(quad_at(x, quad)), codes);
}

INLINE vi pair_dot(vi pairs, const int16_t *x) {
    return (vi)_mm512_madd_epi16((__m512i)pairs, (__m512i)vi_all(quad_at((const int8_t *)x, 0)));
}

INLINE vi pick_bytes(vi table, vi indices) {
    return (vi)_mm512_shuffle_epi8((__m512i)table, (__m512i)indices);
}

/* 32 look-ups at once: a permute serves 64 entries, and the higher bits choose among them. */
INLINE __m512i permute_entries(const uint16_t *table, int size, __m512i indices) {
    __m512i found[16];
    EACH(i, size / 64)
        found[i] = _mm512_permutex2var_epi16((__m512i)vi_load(table + 64 * i), indices,
                                             (__m512i)vi_load(table + 64 * i + 32));
    EACH(bit, 4) {
        uint32_t high = _mm512_test_epi16_mask(indices, (__m512i)vi_all(0x00400040 << bit));
        EACH(i, size / 128 >> bit)
            found[i] = _mm512_mask_blend_epi16(high, found[2 * i], found[2 * i + 1]);
    }
    return found[0];
}

/* On Zen 5, permutes are several times as fast as gathers for all but the largest codebook. */
INLINE void look_up_pairs(codebook book, const vi *pairs, vi out[2]) {
    if (!book.folded) {
        out[0] = (vi)_mm512_i32gather_epi32((__m512i)(*pairs & 0xFFFF), book.entries, 4);
        out[1] = (vi)_mm512_i32gather_epi32((__m512i)vi_shift(*pairs, -16), book.entries, 4);
        return;
    }
    vi both = (vi)permute_entries(book.folded, book.size, (__m512i)*pairs);
    int fold = book.entry_values == 4 ? 4 : 2;
    const uint32_t high_halves = 0xAAAAAAAA;
    out[0] =
        (vi)_mm512_mask_blend_epi16(high_halves, (__m512i)both, (__m512i)vi_shift(both, 16 - fold));
    out[1] = (vi)_mm512_mask_blend_epi16(high_halves, (__m512i)vi_shift(both, -16),
                                         (__m512i)vi_shift(both, -fold));
    if (fold == 2)
        EACH(i, 2) out[i] &= 0x33333333;
}

#include "backends/cpu/kernels/shared/all.h"

const kernel_set KERNELS_AVX512 = {"avx512", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};
