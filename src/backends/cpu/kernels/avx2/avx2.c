/* The kernel set for AVX2, FMA and F16C. A partial sum is two 16-bit sums in each lane, so most
 * multiplies cost one add. */
#include "backends/cpu/kernels/avx2/primitives.h"

#define PARTS_ARE_16_BIT 1
enum { SIGNED_RAISE = 0 };

INLINE int32_t part_from_sums(int32_t first_pairs, int32_t second_pairs) {
    return (int32_t)((uint32_t)second_pairs << 16 | (uint16_t)first_pairs);
}

/* The dot products are in assembly. With intrinsics, gcc regroups the sums and clang hoists the
 * broadcasts, and either then runs out of registers. */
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

/* vpmaddubsw needs one unsigned operand, so the weights' signs are moved to the inputs. */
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

INLINE vi key_dot(vi sum, vi codes, const int8_t *x, int quad) {
    return add_in_order(sum, part_widen(signed_part(codes, x, quad)));
}

INLINE vi value_dot(vi sum, vi codes, const int8_t *x, int quad) {
    __m256i part = _mm256_maddubs_epi16((__m256i)vi_all(quad_at(x, quad)), (__m256i)codes);
    return add_in_order(sum, part_widen((vi)part));
}

#include "backends/cpu/kernels/shared/all.h"

const kernel_set KERNELS_AVX2 = {"avx2", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};
