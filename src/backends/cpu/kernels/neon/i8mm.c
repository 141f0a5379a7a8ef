/* The kernel set for NEON with the int8 matmul extension (i8mm), which multiplies two rows by two
 * outputs at once. */
#include "backends/cpu/kernels/neon/primitives.h"

#define MULTIPLIES_OCTETS

INLINE vi low_halves(vi a, vi b) { return (vi)vzip1q_s64((int64x2_t)a, (int64x2_t)b); }
INLINE vi high_halves(vi a, vi b) { return (vi)vzip2q_s64((int64x2_t)a, (int64x2_t)b); }

INLINE void quads_to_octets(vi codes[2]) {
    vi first = vzip1q_s32(codes[0], codes[1]);
    codes[1] = vzip2q_s32(codes[0], codes[1]);
    codes[0] = first;
    __asm__ volatile("" : "+w"(codes[0]), "+w"(codes[1])); /* do the zips here, not in each loop */
}

/* With the intrinsic, gcc spills the codes. */
INLINE vi octet_dot(vi sums, vi rows, vi outputs) {
    __asm__("smmla %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(rows), "w"(outputs));
    return sums;
}

#include "backends/cpu/kernels/shared/all.h"

const kernel_set KERNELS_I8MM = {"i8mm", PASSES, KERNELS_IN_SCOPE, read_streams, multiply_only};
