/* The partial-sum primitives of block_products.h for sets whose partial sums have 32 bits. */
#pragma once

#include "backends/cpu/kernels/shared/vector.h"

#define PARTS_ARE_16_BIT 0

INLINE int32_t part_from_sums(int32_t first_pairs, int32_t second_pairs) {
    return first_pairs + second_pairs;
}

INLINE vi part_scale(vi bytes, int index) { return (vi)((vu)bytes << (24 - 8 * index)) >> 24; }
INLINE vi part_add(vi a, vi b) { return a + b; }
INLINE vi part_times(vi part, vi scale) { return part * scale; }
INLINE vi part_widen(vi part) { return part; }
