/* AVX2, FMA and F16C. A part is two 16-bit sums a lane, so most multiplies cost one add. */
#define LANES 8
#include "cpu/kernels/shared/vector.h"

#include <immintrin.h>

#define VECTOR_REGISTER "x"
#define PARTS_ARE_16_BIT 1
enum { PANELS = 1, CHAINS = 4, FLOAT_SUMS = 12, SIGNED_RAISE = 0 };

INLINE vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
INLINE vf vf_max(vf a, vf b) { return _mm256_max_ps(a, b); }
INLINE vf vf_from_f16(const void *at) { return _mm256_cvtph_ps(_mm_loadu_si128(at)); }
INLINE vf vf_from_bf16(const void *at) {
    return (vf)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128(at)), 16);
}

INLINE int32_t part_from_sums(int32_t first_pairs, int32_t second_pairs) {
    return (int32_t)((uint32_t)second_pairs << 16 | (uint16_t)first_pairs);
}

/* The dot products are assembly. Left to themselves, gcc regroups the sums and clang gathers the
 * broadcasts, and either then runs out of registers. */
#define QUAD(x, quad) "m"(*(const int8_t(*)[4])((x) + 4 * (quad)))

INLINE vi part_first(vi codes, const int8_t *x, int quad) {
    vi part;
    __asm__ volatile("vpbroadcastd %2, %0\n"
                     "vpmaddubsw %0, %1, %0"
                     : "=&x"(part)
                     : "x"(codes), QUAD(x, quad));
    return part;
}

INLINE vi part_add(vi a, vi b) {
    __asm__ volatile("vpaddw %1, %0, %0" : "+x"(a) : "x"(b));
    return a;
}

INLINE vi part_dot(vi part, vi codes, const int8_t *x, int quad) {
    return part_add(part, part_first(codes, x, quad));
}

/* Copies the byte to the top of both halves of its lane, then shifts it down with its sign. */
INLINE vi part_scale(vi bytes, int index) {
    vi from = (vi){0, 4, 8, 12, 0, 4, 8, 12} * 0x01010101 + index * 0x01010101;
    return (vi)_mm256_srai_epi16(_mm256_shuffle_epi8((__m256i)bytes, (__m256i)from), 8);
}

INLINE vi part_times(vi part, vi scale) {
    return (vi)_mm256_madd_epi16((__m256i)part, (__m256i)scale);
}

INLINE vi part_widen(vi part) { return part_times(part, vi_all(0x00010001)); }

INLINE vi pair_dot(vi pairs, const int16_t *x) {
    return part_times(pairs, vi_all(quad_at((const int8_t *)x, 0)));
}

/* The multiply takes one unsigned side, so the weights hand their signs to the inputs. */
INLINE vi signed_part(vi codes, const int8_t *x, int quad) {
    vi part;
    __asm__ volatile("vpbroadcastd %3, %0\n"
                     "vpsignb %1, %0, %0\n"
                     "vpmaddubsw %0, %2, %0"
                     : "=&x"(part)
                     : "x"(codes), "x"(_mm256_abs_epi8((__m256i)codes)), QUAD(x, quad));
    return part;
}

INLINE vi add_in_order(vi sum, vi more) {
    __asm__ volatile("vpaddd %1, %0, %0" : "+x"(sum) : "x"(more));
    return sum;
}

enum { PAGE_ROWS = 4 };

INLINE vi key_dot(vi sum, vi codes, const int8_t *x, int quad) {
    return add_in_order(sum, part_widen(signed_part(codes, x, quad)));
}

INLINE vi value_dot(vi sum, vi codes, const int8_t *x, int quad) {
    __m256i part = _mm256_maddubs_epi16((__m256i)vi_all(quad_at(x, quad)), (__m256i)codes);
    return add_in_order(sum, part_widen((vi)part));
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
        __asm__("" : "+r"(pair)); /* one load for both indices: loads are the limit */
        lows[lane / 4] = with_lane(lows[lane / 4], lane % 4, table[pair & 0xFFFF]);
        highs[lane / 4] = with_lane(highs[lane / 4], lane % 4, table[pair >> 16]);
    }
    out[0] = (vi)_mm256_set_m128i(lows[1], lows[0]);
    out[1] = (vi)_mm256_set_m128i(highs[1], highs[0]);
}

#include "cpu/kernels/shared/block_products.h"
#include "cpu/kernels/shared/encoder_kernels.h"
#include "cpu/kernels/shared/float_products.h"
#include "cpu/kernels/shared/limit_kernels.h"
#include "cpu/kernels/shared/page_kernels.h"
#include "cpu/kernels/shared/row_kernels.h"

const kernel_set KERNELS_AVX2 = {"avx2", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};
