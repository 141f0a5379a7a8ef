/* Seeded random numbers for tests (a 64-bit linear congruential generator). */
#pragma once

#include <stdint.h>

static inline uint32_t random_bits(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 32);
}

static inline int random_below(uint64_t *state, int limit) {
    return (int)((uint64_t)random_bits(state) * (uint64_t)limit >> 32);
}

/* From -1 to 1. */
static inline float random_signed(uint64_t *state) {
    return (float)random_bits(state) * 0x1p-31F - 1;
}
