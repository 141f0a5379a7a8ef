/* Attention's kernels over one head, or one query's scores. */
#pragma once

#include "backends/cpu/kernels/shared/row_kernels.h"

/* Lane i becomes lane i ^ distance. It goes through an array because gcc 14 compiles assignments to
 * a vector's lanes into long code, with false warnings. */
INLINE vf vf_swap(vf value, int distance) {
    float swapped[LANES];
    EACH(i, LANES) swapped[i] = value[i ^ distance];
    return vf_load(swapped);
}

enum { LANE_BITS = (LANES > 1) + (LANES > 2) + (LANES > 4) + (LANES > 8) };

/* The largest lane, broadcast to every lane. */
INLINE vf vf_largest(vf value) {
    EACH(bit, LANE_BITS) value = vf_max(value, vf_swap(value, 1 << bit));
    return value;
}

/* e^x for x <= 0. Flushing to 0 below e^-60 keeps later products from being subnormal, which would
 * be slow and could give -0. */
INLINE vf weight_of(vf x) { return (vf)((vi)vf_exp(x) & ~(x < -60)); }

/* The sum runs in 16 fixed columns, which are folded in halves: its order is the same in
 * all sets. */
static softmax_totals softmax(float *scores, int visible, int count) {
    enum { COLUMNS = 16, VECTORS = COLUMNS / LANES };
    for (int i = visible; i < count; i++) scores[i] = -INFINITY;
    vf tops[4], sums[VECTORS] = {{0}};
    EACH(v, 4) tops[v] = vf_all(-INFINITY);
    for (int i = 0; i < count; i += 4 * LANES)
        EACH(v, 4) tops[v] = vf_max(tops[v], vf_load(scores + i + v * LANES));
    vf max = vf_largest(vf_max(vf_max(tops[0], tops[1]), vf_max(tops[2], tops[3])));

    for (float *at = scores; at < scores + count; at += COLUMNS)
        EACH(v, VECTORS) {
            vf weights = weight_of(vf_load(at + v * LANES) - max);
            vf_store(at + v * LANES, weights);
            sums[v] += weights;
        }
    EACH(fold, 4 - LANE_BITS)
        EACH(v, VECTORS / 2 >> fold) sums[v] += sums[v + (VECTORS / 2 >> fold)];
    EACH(fold, LANE_BITS) sums[0] += vf_swap(sums[0], LANES / 2 >> fold);
    return (softmax_totals){max[0], sums[0][0]};
}

static void hadamard(float *head, int size) {
    for (int at = 0; at < size; at += LANES) {
        vf value = vf_load(head + at), signs = {0};
        EACH(bit, LANE_BITS) {
            EACH(i, LANES) signs[i] = i >> bit & 1 ? -1 : 1;
            value = vf_fma(value, signs, vf_swap(value, 1 << bit));
        }
        vf_store(head + at, value);
    }
    for (int distance = LANES; distance < hadamard_block(size); distance *= 2)
        for (float *pair = head; pair < head + size; pair += 2 * distance)
            for (int at = 0; at < distance; at += LANES) {
                vf first = vf_load(pair + at), second = vf_load(pair + distance + at);
                vf_store(pair + at, first + second);
                vf_store(pair + distance + at, first - second);
            }
}

static void to_bytes(const float *head, int size, byte_head *out) {
    float largest = largest_magnitude(head, size);
    float inverse = largest > 1e-30F ? 127 / largest : 0;
    vi sums = {0};
    for (int at = 0; at < size; at += GROUP) {
        int32_t whole[GROUP];
        EACH(v, GROUP / LANES) {
            vi codes = (vi)((vu)(vf_load(head + at + v * LANES) * inverse + ROUNDER) << 24) >> 24;
            memcpy(whole + v * LANES, &codes, sizeof codes);
            sums += codes;
        }
        for (int i = 0; i < GROUP; i++) out->code[at + i] = (int8_t)whole[i];
    }
    out->scale = largest / 127;
    out->sum = 0;
    EACH(i, LANES) out->sum += sums[i];
}

/* f16_from_float in each lane, with magnitudes clamped to the largest finite F16. */
static void to_halves(const float *head, int size, uint16_t *out) {
    for (int at = 0; at < size; at += LANES) {
        vi bits = vi_load(head + at), rest = bits & INT32_MAX;
        rest = (vi)vf_select(rest > 0x477FE000, vf_all(65504), (vf)rest);
        vi normal = (rest - (112 << 23) + 0xFFF + (rest >> 13 & 1)) >> 13;
        vi small = (vi)((vf)rest + 0.5F) & 0x7FF;
        vi halves = (vi)vf_select(rest < 0x38800000, (vf)small, (vf)normal) | (bits >> 16 & 0x8000);
        EACH(i, LANES) out[at + i] = (uint16_t)halves[i];
    }
}

static void merge(softmax_totals *running, float *total, softmax_totals next, const float *mixed,
                  int size) {
    bool rises = next.max > running->max;
    vf lesser = weight_of(vf_all(-fabsf(next.max - running->max)));
    vi lanes_rise = vi_all(-rises);
    vf kept = vf_select(lanes_rise, lesser, vf_all(1));
    vf added = vf_select(lanes_rise, vf_all(1), lesser);
    for (int at = 0; at < size; at += LANES)
        vf_store(total + at, vf_fma(vf_load(total + at), kept, vf_load(mixed + at) * added));
    *running = (softmax_totals){rises ? next.max : running->max,
                                running->sum * kept[0] + next.sum * added[0]};
}
