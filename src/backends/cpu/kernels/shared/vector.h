/* Vector types of LANES 32-bit lanes, and the portable operations on them. A kernel set defines
 * LANES, includes this, adds its own primitives, then includes the kernels. */
#pragma once

#include "backends/cpu/kernels/layout.h"
#include "quant/codebooks.h"

#include <string.h>

typedef int32_t vi __attribute__((vector_size(LANES * 4)));
typedef uint32_t vu __attribute__((vector_size(LANES * 4)));
typedef uint8_t vb __attribute__((vector_size(LANES * 4)));
typedef float vf __attribute__((vector_size(LANES * 4)));

INLINE vi vi_load(const void *from) {
    vi value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE vf vf_load(const void *from) { return (vf)vi_load(from); }
INLINE void vf_store(float *to, vf value) { memcpy(to, &value, sizeof value); }
INLINE vi vi_all(int32_t value) { return (vi){0} + value; }
INLINE vf vf_all(float value) { return value - (vf){0}; }
INLINE vf vf_from_ints(vi value) { return __builtin_convertvector(value, vf); }
INLINE vf vf_select(vi mask, vf yes, vf no) { return (vf)((mask & (vi)yes) | (~mask & (vi)no)); }

/* Shifts zeros in: to the left for a positive distance, to the right for a negative one. */
INLINE vi vi_shift(vi value, int distance) {
    return (vi)(distance >= 0 ? (vu)value << distance : (vu)value >> -distance);
}

/* Adds to each byte, without carries. */
INLINE vi vi_add_bytes(vi bytes, int addend) { return (vi)((vb)bytes + (uint8_t)addend); }

/* Four neighbouring codes as one lane. */
INLINE int32_t quad_at(const int8_t *codes, int quad) {
    int32_t value;
    memcpy(&value, codes + 4 * quad, sizeof value);
    return value;
}
