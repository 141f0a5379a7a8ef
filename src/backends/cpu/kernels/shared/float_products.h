/* Matmuls with F32, F16 and BF16 weights: for each output, one chain of FMAs in column order.
 * Attention over an F16 KV cache uses these too. The including set supplies FLOAT_SUMS, the number
 * of registers for sums, and vf_fma, vf_from_f16 and vf_from_bf16. */
#pragma once

#include "backends/cpu/kernels/shared/vector.h"

enum {
    /* Most rows in a register tile: as many as leave it two vectors wide, or four on Arm. */
    FLOAT_ROWS = LANES == 16  ? 8
                 : LANES == 8 ? 6
                              : 5,
    FLOAT_BLOCK_BYTES = 16 << 10, /* weights that stay in L1 while every tile uses them */
    STRIP_VECTORS = STRIP / LANES,
};

INLINE int float_bytes(weight_type type) { return type == TYPE_F32 ? 4 : 2; }

INLINE vf float_weights(weight_type type, const uint8_t *at) {
    return type == TYPE_F32 ? vf_load(at) : type == TYPE_F16 ? vf_from_f16(at) : vf_from_bf16(at);
}

/* The widest tile, in vectors, that divides the strip and whose sums fit. */
INLINE int tile_vectors(int rows) {
    int fit = FLOAT_SUMS / rows;
    return fit >= STRIP_VECTORS ? STRIP_VECTORS : fit >= STRIP_VECTORS / 2 ? STRIP_VECTORS / 2 : 1;
}

/* `rows` rows by tile_vectors(rows) vectors, from output `first`. */
INLINE void float_tile(weight_type type, const strip_job *job, int rows, int first) {
    int vectors = tile_vectors(rows), bytes = float_bytes(type);
    float *out = job->out + first;
    vf sums[FLOAT_ROWS][STRIP_VECTORS];
    EACH(r, rows)
        EACH(v, vectors)
            sums[r][v] = job->resume ? vf_load(out + r * job->out_stride + v * LANES) : (vf){0};

    const uint8_t *line = job->strip + first * bytes;
    const float *x = job->input;
    for (int k = 0; k < job->columns; k++, line += STRIP * bytes) {
        EACH(i, (vectors * LANES * bytes + 63) / 64) __builtin_prefetch(line + job->ahead + 64 * i);
        vf weights[STRIP_VECTORS];
        EACH(v, vectors) weights[v] = float_weights(type, line + v * LANES * bytes);
        EACH(r, rows)
            EACH(v, vectors)
                sums[r][v] = vf_fma(weights[v], vf_all(x[r * job->input_stride + k]), sums[r][v]);
    }
    EACH(r, rows)
        EACH(v, vectors) vf_store(out + r * job->out_stride + v * LANES, sums[r][v]);
}

INLINE void float_tiles(weight_type type, const strip_job *job, int rows) {
    for (int first = 0; first < STRIP; first += tile_vectors(rows) * LANES)
        float_tile(type, job, rows, first);
}

INLINE void float_rows(weight_type type, const strip_job *job) {
    EACH(less, FLOAT_ROWS)
        if (job->rows == FLOAT_ROWS - less) float_tiles(type, job, FLOAT_ROWS - less);
}

INLINE void float_strip(weight_type type, const strip_job *job) {
    strip_job part = *job;
    int block = FLOAT_BLOCK_BYTES / STRIP / float_bytes(type);
    for (int k = 0; k < job->columns; k += block, part.resume = true) {
        part.strip = job->strip + (size_t)k * STRIP * float_bytes(type);
        part.columns = MIN(job->columns - k, block);
        /* Rows are shared evenly: a last tile of one or two would wait on FMA latency. */
        int tiles = (job->rows + FLOAT_ROWS - 1) / FLOAT_ROWS;
        for (int r = 0; tiles > 0; r += part.rows, tiles--) {
            part.rows = tiles == 1 ? job->rows - r : (job->rows - r) / tiles;
            part.input = (const float *)job->input + r * job->input_stride + k;
            part.out = job->out + r * job->out_stride;
            float_rows(type, &part);
        }
    }
}

static void product_F32(const strip_job *job) { float_strip(TYPE_F32, job); }
static void product_F16(const strip_job *job) { float_strip(TYPE_F16, job); }
static void product_BF16(const strip_job *job) { float_strip(TYPE_BF16, job); }
