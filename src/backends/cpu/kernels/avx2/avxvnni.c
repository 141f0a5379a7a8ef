/* AVX2 with AVX-VNNI's dot product, for Intel's processors without AVX-512, from Alder Lake on. */
#include "backends/cpu/kernels/avx2/primitives.h"
#include "backends/cpu/kernels/shared/word_parts.h"

enum { SIGNED_RAISE = 128 };

/* This is assembly for the reasons in avx2.c. Without the {vex} prefix it would get AVX-512's
 * encoding. */
INLINE vi part_dot(vi part, vi codes, const int8_t *x, int quad) {
    vi inputs;
    __asm__ volatile("vpbroadcastd %3, %1\n"
                     "%{vex%} vpdpbusd %1, %2, %0"
                     : "+x"(part), "=&x"(inputs)
                     : "x"(codes), QUAD(x, quad));
    return part;
}

INLINE vi part_first(vi codes, const int8_t *x, int quad) {
    return part_dot((vi){0}, codes, x, quad);
}

INLINE vi key_dot(vi sum, vi codes, const int8_t *x, int quad) {
    return part_dot(sum, codes, x, quad);
}

INLINE vi value_dot(vi sum, vi codes, const int8_t *x, int quad) {
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0"
                     : "+x"(sum)
                     : "x"(vi_all(quad_at(x, quad))), "x"(codes));
    return sum;
}

#include "backends/cpu/kernels/shared/all.h"

const kernel_set KERNELS_AVXVNNI = {"avxvnni", PASSES, KERNELS_IN_SCOPE, read_streams,
                                    multiply_only};
