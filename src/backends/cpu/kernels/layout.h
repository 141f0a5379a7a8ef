/* The layout of weights in a strip: 32 rows of a matrix, repacked for the matmul kernels.
 *
 * A strip is its 32 rows' blocks, transposed. For each block in turn it has a HALF_LINE for each
 * 16-bit field of the block, then a LINE for each remaining 32-bit word; a line holds that field of
 * all 32 outputs. So a strip has the size of its rows in the file. Float types are blocks of one
 * field.
 *
 * A kernel set that covers a quantised strip in several passes has it cut into as many planes, each
 * laid out like a narrower strip. A matrix stores all its first planes, then all its second ones,
 * and so on: one core reads several long streams up to a third faster than it reads one.
 *
 * Some types have bits moved between a block's words, to unpack in fewer operations:
 *
 * - Codes of 3, 5 or 6 bits, and all of MLX's, become dense groups (dense_run).
 * - IQ2 and IQ3 have a word of signs for each 32 values (sign_bit). Where the file has 7 signs for
 *   8 values, the word's top nibble keeps the 4 other bits that came with them.
 * - IQ2_XS has a word of index bytes before each word of signs, like IQ2_XXS.
 * - IQ3_S has the ninth bit of index n in byte n % 4 of its word, at bit n % 32 / 4. */
#pragma once

#include "backends/cpu/kernels/kernels.h"

/* Kernels are specialised by inlining with constant arguments. Sanitized builds neither inline nor
 * unroll them, since that would take minutes to compile. */
#ifdef BOUGH_ROLLED_KERNELS
#define INLINE static inline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif
#endif
#define KEEP_ROLLED _Pragma("GCC unroll 1")
/* A loop of constant length, to be unrolled. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `i` */
#define EACH(i, count) UNROLL for (int i = 0; (i) < (count); (i)++)

enum { QUADS = GROUP / 4, MAX_RUNS = 3 };

/* Quad q of a group is its values [4q, 4q + 4), a byte each. A run locates some of their bits: in
 * each byte of word `word`, the `count` bits from bit `from` are the value's bits from bit `to`. */
typedef struct {
    int word, from, count, to;
} bit_run;

INLINE uint32_t byte_mask(int first, int count) {
    return (((1U << count) - 1) << first) * 0x01010101U;
}

/* Returns run i of quad q in a dense group; unused runs are empty. A dense group is `bits` words.
 * Each byte holds as many whole codes as fit, and the spare bits at the top of each byte, word
 * after word, hold the other quads. */
INLINE bit_run dense_run(int bits, int q, int i) {
    int whole = 8 / bits * bits, spare = 8 - whole;
    if (q < whole) return i ? (bit_run){0} : (bit_run){q % bits, q / bits * bits, bits, 0};
    int first = (q - whole) * bits, word = first / spare + i, base = word * spare;
    int low = first > base ? first : base;
    int high = first + bits < base + spare ? first + bits : base + spare;
    return high > low ? (bit_run){word, whole + low - base, high - low, low - first} : (bit_run){0};
}

/* Run i of quad q in group g as the file has it, in the K types. Words count from
 * the first that holds codes. */
INLINE bit_run k_run(weight_type type, int g, int q, int i) {
    switch (type) {
    case TYPE_Q2_K: return i ? (bit_run){0} : (bit_run){g / 4 * 8 + q, g % 4 * 2, 2, 0};
    case TYPE_Q3_K:
        return i ? (bit_run){q, g, 1, 2} : (bit_run){8 + g / 4 * 8 + q, g % 4 * 2, 2, 0};
    case TYPE_Q4_K: return i ? (bit_run){0} : (bit_run){g / 2 * 8 + q, g % 2 * 4, 4, 0};
    case TYPE_Q5_K:
        return i ? (bit_run){q, g, 1, 4} : (bit_run){8 + g / 2 * 8 + q, g % 2 * 4, 4, 0};
    default:
        return i ? (bit_run){32 + g / 4 * 8 + q, g % 4 * 2, 2, 4}
                 : (bit_run){g / 4 * 16 + g % 2 * 8 + q, g % 4 / 2 * 4, 4, 0};
    }
}

/* The bit in a group's word of signs for value i of octet k. It is k bits above the position of
 * that value's level in a codebook entry. */
INLINE int sign_bit(int k, int i) { return i % 4 * 8 + i / 4 * 4 + k; }
