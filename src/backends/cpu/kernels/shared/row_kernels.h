/* Kernels over one row: quantising and DeltaNet. The scalar set builds them with one
 * lane. The including set supplies vf_fma, vf_max and part_from_sums. */
#pragma once

#include "backends/cpu/kernels/shared/vector.h"

#include <math.h>

/* Adding this rounds a small float to an integer, which is then in the low bits of the sum. */
#define ROUNDER 0x1.8p23F

/* e^x within 3 units of the last place, for x from -87 to 87. */
INLINE vf vf_exp(vf x) {
    vf shifted = vf_fma(x, vf_all(1.44269504F), vf_all(ROUNDER)), n = shifted - ROUNDER;
    /* x = n ln 2 + r, with ln 2 in two parts so that the first product is exact. */
    vf r = vf_fma(n, vf_all(-1.42860677e-6F), vf_fma(n, vf_all(-0.693145752F), x));
    static const float taylor[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    vf power = vf_all(1.0F / 720);
    EACH(i, 6) power = vf_fma(power, r, vf_all(taylor[i]));
    return (vf)((vu)power + ((vu)shifted << 23));
}

/* Even and odd key dimensions have sums of their own, to cover the FMA's latency. */
static void delta(delta_job *job) {
    enum { VECTORS = STRIP / LANES };
    float *state = job->state;
    const float *key = job->key, *query = job->query, *ahead = job->ahead;
    int size = job->key_size;
    vf sums[2][VECTORS] = {{{0}}}, change[VECTORS], decay = vf_all(job->decay);
    for (int k = 0; k < size; k += 2)
        EACH(i, 2)
            EACH(v, VECTORS)
                sums[i][v] = vf_fma(vf_load(state + (k + i) * STRIP + v * LANES),
                                    vf_all(key[k + i]), sums[i][v]);
    EACH(v, VECTORS) {
        change[v] =
            (vf_load(job->value + v * LANES) - decay * (sums[0][v] + sums[1][v])) * job->beta;
        sums[0][v] = sums[1][v] = (vf){0};
    }
    for (int k = 0; k < size; k += 2)
        EACH(i, 2) {
            float *line = state + (k + i) * STRIP;
            EACH(half, 2) __builtin_prefetch(ahead + (k + i) * STRIP + 16 * half);
            vf key_k = vf_all(key[k + i]), query_k = vf_all(query[k + i]);
            EACH(v, VECTORS) {
                vf next = vf_fma(key_k, change[v], decay * vf_load(line + v * LANES));
                vf_store(line + v * LANES, next);
                sums[i][v] = vf_fma(next, query_k, sums[i][v]);
            }
        }
    EACH(v, VECTORS) vf_store(job->out + v * LANES, sums[0][v] + sums[1][v]);
}

/* Compares magnitudes by their bits, so a NaN counts as the largest and reaches the scale. */
INLINE float largest_magnitude(const float *values, int count) {
    vi tops = {0};
    for (int i = 0; i < count; i += LANES) {
        vi bits = vi_load(values + i) & INT32_MAX;
        tops = (vi)vf_select(bits > tops, (vf)bits, (vf)tops);
    }
    int32_t lanes[LANES], top = 0;
    memcpy(lanes, &tops, sizeof lanes);
    for (int i = 0; i < LANES; i++) top = lanes[i] > top ? lanes[i] : top;
    float largest;
    memcpy(&largest, &top, sizeof largest);
    return largest;
}

/* sums[h][j]: over half h of the group, the sum of pair j of every four codes. */
INLINE void quantise_group(const float *values, float inverse, int8_t *codes, int32_t sums[2][2]) {
    int32_t whole[GROUP];
    for (int i = 0; i < GROUP; i += LANES) {
        vi rounded = (vi)((vu)(vf_load(values + i) * inverse + ROUNDER) << 24) >> 24;
        memcpy(whole + i, &rounded, sizeof rounded);
    }
    for (int i = 0; i < GROUP; i++) codes[i] = (int8_t)whole[i];
    EACH(h, 2) {
        typedef int32_t quad __attribute__((vector_size(16)));
        quad quads[4];
        memcpy(quads, whole + 16 * h, sizeof quads);
        quad sum = quads[0] + quads[1] + quads[2] + quads[3];
        sums[h][0] = sum[0] + sum[1];
        sums[h][1] = sum[2] + sum[3];
    }
}

INLINE void quantise_block(const float *values, int count, input_group *out, size_t stride) {
    float largest = largest_magnitude(values, count), scale = largest / 127;
    float inverse = largest > 1e-30F ? 127 / largest : 0;
    int32_t total = 0;
    for (int g = 0; g < count / GROUP; g++) {
        input_group *group = out + g * stride;
        int32_t sums[2][2];
        quantise_group(values + g * GROUP, inverse, group->code, sums);
        int32_t first = sums[0][0] + sums[1][0], second = sums[0][1] + sums[1][1];
        group->scale = scale;
        if (count < WIDE) {
            EACH(i, 2) group->start[i] = part_from_sums(-(8 << i) * first, -(8 << i) * second);
            total += first + second;
            group->scaled_sum = scale * (float)total;
            continue;
        }
        EACH(h, 2) group->start[h] = part_from_sums(-32 * sums[h][0], -32 * sums[h][1]);
        group->sum_pair[0] = (int16_t)(first + second);
        if (g >= 2) out[(g - 2) * stride].sum_pair[1] = group->sum_pair[0];
    }
}

static void quantise(const float *row, int count, input_kind kind, input_group *out,
                     size_t stride) {
    if (kind == INPUT_WIDE)
        for (int i = 0; i < count; i += WIDE)
            quantise_block(row + i, WIDE, out + i / GROUP * stride, stride);
    else if (kind == INPUT_PAIRED)
        for (int i = 0; i < count; i += 2 * GROUP)
            quantise_block(row + i, 2 * GROUP, out + i / GROUP * stride, stride);
    else
        for (int i = 0; i < count; i += GROUP)
            quantise_block(row + i, GROUP, out + i / GROUP * stride, stride);
}
