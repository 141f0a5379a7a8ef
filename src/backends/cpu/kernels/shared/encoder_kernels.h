/* The encoders' kernels: layer norm and unmasked flash attention. The including set supplies
 * FLOAT_SUMS. */
#pragma once

#include "backends/cpu/kernels/shared/head_kernels.h"

/* The mean of in - centre, or of its square. It is summed in STRIP fixed columns, which are folded
 * in halves: the order is the same in all sets. */
INLINE float moment(const float *in, int count, float centre, bool squared) {
    enum { VECTORS = STRIP / LANES };
    vf sums[VECTORS] = {{0}};
    int at = 0;
    for (; at + STRIP <= count; at += STRIP)
        EACH(v, VECTORS) {
            vf x = vf_load(in + at + v * LANES) - centre;
            sums[v] += squared ? x * x : x;
        }
    EACH(fold, 5 - LANE_BITS)
        EACH(v, VECTORS / 2 >> fold) sums[v] += sums[v + (VECTORS / 2 >> fold)];
    EACH(fold, LANE_BITS) sums[0] += vf_swap(sums[0], LANES / 2 >> fold);
    float sum = sums[0][0];
    for (; at < count; at++) sum += (in[at] - centre) * (squared ? in[at] - centre : 1);
    return sum / (float)count;
}

static void layer_norm(const float *in, const float *weights, const float *bias, int count,
                       float epsilon, float *out) {
    float mean = moment(in, count, 0, false);
    float scale = 1 / sqrtf(moment(in, count, mean, true) + epsilon);
    int at = 0;
    for (; at + LANES <= count; at += LANES)
        vf_store(out + at,
                 (vf_load(in + at) - mean) * scale * vf_load(weights + at) + vf_load(bias + at));
    for (; at < count; at++) out[at] = (in[at] - mean) * scale * weights[at] + bias[at];
}

enum {
    KEY_BLOCK = 96, /* keys that share a running maximum */
    LANE_TILE = 2,  /* vectors of queries in a register tile */
    LANE_ROWS = FLOAT_SUMS >= 16 ? 8 : 6,
};

/* out[r][lane] = kept[lane] * out[r][lane] + the sum over k of lanes[k][lane] * x[r, k] */
typedef struct {
    const float *lanes, *x;
    size_t row_step, k_step; /* in x */
    int depth;
    const float *kept; /* NULL: `out` starts from 0 */
    float *out;
} lane_product;

INLINE void lane_tile(lane_product job, int row, int rows, int lane) {
    float *out = job.out + row * STRIP + lane;
    vf sums[LANE_ROWS][LANE_TILE];
    EACH(r, rows)
        EACH(v, LANE_TILE)
            sums[r][v] = job.kept ? vf_load(out + r * STRIP + v * LANES) *
                                        vf_load(job.kept + lane + v * LANES)
                                  : (vf){0};
    const float *x = job.x + row * job.row_step, *lanes = job.lanes + lane;
    for (int k = 0; k < job.depth; k++, x += job.k_step, lanes += STRIP)
        EACH(r, rows)
            EACH(v, LANE_TILE)
                sums[r][v] =
                    vf_fma(vf_load(lanes + v * LANES), vf_all(x[r * job.row_step]), sums[r][v]);
    EACH(r, rows)
        EACH(v, LANE_TILE) vf_store(out + r * STRIP + v * LANES, sums[r][v]);
}

INLINE void lane_rows(lane_product job, int rows) {
    for (int lane = 0; lane < STRIP; lane += LANE_TILE * LANES) {
        int row = 0;
        for (; row + LANE_ROWS <= rows; row += LANE_ROWS) lane_tile(job, row, LANE_ROWS, lane);
        for (; row + 4 <= rows; row += 4) lane_tile(job, row, 4, lane);
        for (; row < rows; row++) lane_tile(job, row, 1, lane);
    }
}

/* Each query's online softmax so far, and the factor by which the last block rescaled its earlier
 * terms. */
typedef struct {
    _Alignas(64) float max[STRIP], sum[STRIP], kept[STRIP];
} lane_totals;

/* Turns a block's scores into softmax weights. Meanwhile it prefetches `values` and `keys`, which
 * are [count][size]. */
INLINE void weigh_block(float *scores, int count, lane_totals *totals, const float *values,
                        const float *keys, int size) {
    for (int lane = 0; lane < STRIP; lane += LANE_TILE * LANES) {
        vf max[LANE_TILE], sum[LANE_TILE];
        EACH(v, LANE_TILE) max[v] = vf_load(totals->max + lane + v * LANES);
        for (int k = 0; k < count; k++)
            EACH(v, LANE_TILE)
                max[v] = vf_max(max[v], vf_load(scores + k * STRIP + lane + v * LANES));
        EACH(v, LANE_TILE) {
            int at = lane + v * LANES;
            vf kept = weight_of(vf_load(totals->max + at) - max[v]);
            sum[v] = vf_load(totals->sum + at) * kept;
            vf_store(totals->kept + at, kept);
            vf_store(totals->max + at, max[v]);
        }
        for (int k = 0; k < count; k++) {
            for (int d = 0; !lane && d < size; d += 16) {
                __builtin_prefetch(values + k * size + d, 0, 2);
                __builtin_prefetch(keys + k * size + d, 0, 2);
            }
            EACH(v, LANE_TILE) {
                float *at = scores + k * STRIP + lane + v * LANES;
                vf weights = weight_of(vf_load(at) - max[v]);
                vf_store(at, weights);
                sum[v] += weights;
            }
        }
        EACH(v, LANE_TILE) vf_store(totals->sum + lane + v * LANES, sum[v]);
    }
}

static void attend_segment(const segment_job *job) {
    _Alignas(64) float scores[KEY_BLOCK * STRIP];
    lane_totals totals = {{0}};
    for (int lane = 0; lane < STRIP; lane++) totals.max[lane] = -INFINITY;
    size_t size = (size_t)job->size;
    for (int first = 0; first < job->count; first += KEY_BLOCK) {
        int count = MIN(KEY_BLOCK, job->count - first);
        const float *keys = job->keys + first * size, *values = job->values + first * size;
        lane_rows((lane_product){job->queries, keys, size, 1, job->size, NULL, scores}, count);
        weigh_block(scores, count, &totals, values, keys + count * size, job->size);
        lane_rows(
            (lane_product){scores, values, 1, size, count, first ? totals.kept : NULL, job->out},
            job->size);
    }
    for (int lane = 0; lane < STRIP; lane += LANES) {
        vf share = 1 / vf_load(totals.sum + lane);
        for (float *at = job->out + lane; at < job->out + size * STRIP; at += STRIP)
            vf_store(at, vf_load(at) * share);
    }
}

static const encoder_kernels ENCODER = {attend_segment, layer_norm};
