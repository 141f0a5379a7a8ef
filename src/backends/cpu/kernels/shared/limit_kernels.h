/* Roofline probes: loops that only read memory, or only multiply. The including set supplies
 * part_dot, and VECTOR_REGISTER, the assembly constraint for a vi. */
#pragma once

#include "backends/cpu/kernels/shared/vector.h"

static int32_t read_streams(const uint8_t *data, size_t stream_bytes, int streams, int ahead) {
    vi sum = {0};
    for (size_t at = 0; at < stream_bytes; at += 64)
        for (const uint8_t *line = data + at; line < data + streams * stream_bytes;
             line += stream_bytes) {
            if (ahead) __builtin_prefetch(line + ahead);
            EACH(v, 16 / LANES) sum ^= vi_load(line + v * LANES * 4);
        }
    int32_t result = 0;
    EACH(lane, LANES) result ^= sum[lane];
    return result;
}

static uint64_t multiply_only(int rounds) {
    enum { SUMS = 12 };
    static const int8_t inputs[16] = {1, 2, 3, 4};
    vi parts[SUMS], codes = vi_all(1);
    EACH(i, SUMS) parts[i] = vi_all(i);
    for (int round = 0; round < rounds; round++)
        EACH(i, SUMS) parts[i] = part_dot(parts[i], codes, inputs, 0);
    /* Every set multiplies in assembly, which the compiler keeps as long as its result is used. */
    EACH(i, SUMS) __asm__ volatile("" : : VECTOR_REGISTER(parts[i]));
    return (uint64_t)rounds * SUMS * LANES * 4;
}
