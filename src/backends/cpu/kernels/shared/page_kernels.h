/* Attention over one page of a quantised KV cache: scores its keys and sums its weighted values, in
 * integers, so the order of a sum cannot matter. The including set supplies PAGE_ROWS, the most
 * rows in a register tile, and two dot products that add to 32-bit sums: key_dot, of codes raised
 * by SIGNED_RAISE with signed inputs, and value_dot, of signed codes with inputs from 0 to 127. */
#pragma once

#include "backends/cpu/kernels/shared/head_kernels.h"

/* A register tile is two vectors of outputs, HALF_STRIP apart. */
enum { HALF_STRIP = STRIP / 2, STEP_QUADS = 4 };

typedef enum { OF_KEYS, OF_VALUES } page_side;

/* A row's softmax weights, quantised for multiplying with the values' codes. */
typedef struct {
    int8_t code[PAGE_TOKENS];
    float scale;
} byte_weights;

INLINE vi nibbles_as_bytes(vi word, int low) {
    return (vi_shift(word, 4 * low) & (int32_t)0xF0F0F0F0) | 0x08080808;
}

/* Quad q from `at`, for one of the tile's two vectors. `line` is the distance between quads. */
INLINE vi page_codes(page_side side, kv_type type, const uint8_t *at, size_t line, int q, int v) {
    if (type == KV_Q8) return vi_load(at + q * line + v * HALF_STRIP * 4);
    if (side == OF_VALUES) return nibbles_as_bytes(vi_load(at + q * line), v);
    return nibbles_as_bytes(vi_load(at + q / 2 * 2 * line + v * HALF_STRIP * 4), q % 2);
}

/* Adds up the products of `rows` rows, for the tile whose first output is `first`. */
INLINE void page_dots(page_side side, kv_type type, const page_job *job, const int8_t *x, int rows,
                      int first, vi sums[][2]) {
    int shift = type == KV_Q4, inputs = side == OF_KEYS ? job->size : PAGE_TOKENS;
    int strip = first / STRIP * STRIP, step_bytes = STEP_QUADS * LINE >> shift;
    size_t line = (size_t)(side == OF_KEYS ? PAGE_TOKENS : job->size) * 4 >> shift;
    size_t x_stride = side == OF_KEYS ? sizeof(byte_head) : sizeof(byte_weights);
    const uint8_t *at = job->stored + PAGE_SCALE_BYTES +
                        4 * ((side == OF_KEYS ? strip : strip >> shift) + first % STRIP);
    const uint8_t *ahead = job->ahead + PAGE_SCALE_BYTES + (strip * inputs >> shift);
    KEEP_ROLLED
    for (const int8_t *end = x + inputs; x < end; x += 4 * STEP_QUADS, at += STEP_QUADS * line) {
        /* A strip's tiles share the prefetching. */
        EACH(i, step_bytes * LANES / HALF_STRIP / 64)
            __builtin_prefetch(ahead + first % STRIP * step_bytes / HALF_STRIP + 64 * i, 0, 2);
        ahead += step_bytes;
        EACH(q, STEP_QUADS) {
            vi codes[2];
            EACH(v, 2) codes[v] = page_codes(side, type, at, line, q, v);
            if (side == OF_KEYS)
                EACH(v, 2) codes[v] ^= (int32_t)(SIGNED_RAISE * 0x01010101U);
            /* NOLINTBEGIN(bugprone-branch-clone): the two are alike in some sets */
            EACH(r, rows)
                EACH(v, 2)
                    sums[r][v] = side == OF_KEYS
                                     ? key_dot(sums[r][v], codes[v], x + r * x_stride, q)
                                     : value_dot(sums[r][v], codes[v], x + r * x_stride, q);
            /* NOLINTEND(bugprone-branch-clone) */
        }
    }
}

INLINE void score_tile(kv_type type, const page_job *job, int row, int rows, int first) {
    const byte_head *queries = job->queries + row;
    float *out = job->scores + row * SCORE_STRIDE + first;
    vi sums[PAGE_ROWS][2];
    EACH(r, rows) sums[r][0] = sums[r][1] = vi_all(queries[r].sum) * -SIGNED_RAISE;
    page_dots(OF_KEYS, type, job, (const int8_t *)queries, rows, first, sums);
    EACH(v, 2) {
        vf scales = vf_load(job->stored + (first + v * HALF_STRIP) * sizeof(float));
        EACH(r, rows)
            vf_store(out + r * SCORE_STRIDE + v * HALF_STRIP,
                     vf_from_ints(sums[r][v]) * scales * queries[r].scale);
    }
}

INLINE void mix_tile(kv_type type, const page_job *job, const byte_weights *weights, int row,
                     int rows, int first) {
    vi sums[PAGE_ROWS][2];
    EACH(r, rows) sums[r][0] = sums[r][1] = (vi){0};
    page_dots(OF_VALUES, type, job, (const int8_t *)(weights + row), rows, first, sums);
    int size = job->size;
    float *out = job->mixed + row * size + first;
    EACH(r, rows)
        EACH(v, 2) {
            float *at = out + r * size + v * HALF_STRIP;
            vf_store(at,
                     vf_fma(vf_from_ints(sums[r][v]), vf_all(weights[row + r].scale), vf_load(at)));
        }
}

INLINE void page_tiles(page_side side, kv_type type, const page_job *job,
                       const byte_weights *weights, int row, int rows) {
    if (rows > PAGE_ROWS) return;
    int outputs = side == OF_KEYS ? PAGE_TOKENS : job->size;
    KEEP_ROLLED
    for (int strip = 0; strip < outputs; strip += STRIP) {
        KEEP_ROLLED
        for (int first = strip; first < strip + HALF_STRIP; first += LANES)
            if (side == OF_KEYS)
                score_tile(type, job, row, rows, first);
            else
                mix_tile(type, job, weights, row, rows, first);
    }
}

INLINE void page_rows(page_side side, kv_type type, page_job job, const byte_weights *weights) {
    EACH(i, PAGE_SCALE_BYTES / 64) __builtin_prefetch(job.ahead + 64 * i, 0, 2);
    for (int row = 0; row < job.rows; row += PAGE_ROWS, job.ahead = job.stored)
        switch (MIN(job.rows - row, PAGE_ROWS)) {
        case 1: page_tiles(side, type, &job, weights, row, 1); break;
        case 2: page_tiles(side, type, &job, weights, row, 2); break;
        case 3: page_tiles(side, type, &job, weights, row, 3); break;
        case 4: page_tiles(side, type, &job, weights, row, 4); break;
        case 5: page_tiles(side, type, &job, weights, row, 5); break;
        case 6: page_tiles(side, type, &job, weights, row, 6); break;
        case 7: page_tiles(side, type, &job, weights, row, 7); break;
        default: page_tiles(side, type, &job, weights, row, 8); break;
        }
}

/* Quantises the softmax weights to 7 bits, so that a code is both a signed and an unsigned byte,
 * and no pair of products overflows AVX2's 16 bits. */
static void round_weights(const page_job *job, byte_weights *out) {
    enum { VECTORS = PAGE_QUADS / LANES };
    for (int r = 0; r < job->rows; r++) {
        vf weights[4 * VECTORS], top = {0};
        EACH(v, 4 * VECTORS) {
            weights[v] = vf_load(job->scores + r * SCORE_STRIDE + v * LANES) *
                         vf_load(job->stored + v * sizeof(vf));
            top = v ? vf_max(top, weights[v]) : weights[v];
        }
        top = vf_largest(top);
        float largest = top[0] > 1e-30F ? top[0] : 1e-30F;
        vf inverse = vf_all(127 / largest);
        out[r].scale = largest * (1.0F / 127);
        EACH(v, VECTORS) {
            vu quads = {0};
            EACH(i, 4)
                quads += (vu)vf_fma(weights[i * VECTORS + v], inverse, vf_all(ROUNDER)) << 8 * i;
            quads -= (vu)vf_all(ROUNDER) * 0x01010101U;
            memcpy(out[r].code + v * sizeof quads, &quads, sizeof quads);
        }
    }
}

INLINE void mix_page(kv_type type, const page_job *job) {
    byte_weights weights[TILE_ROWS];
    round_weights(job, weights);
    page_rows(OF_VALUES, type, *job, weights);
}

static void score_q8(const page_job *job) { page_rows(OF_KEYS, KV_Q8, *job, NULL); }
static void score_q4(const page_job *job) { page_rows(OF_KEYS, KV_Q4, *job, NULL); }
static void mix_q8(const page_job *job) { mix_page(KV_Q8, job); }
static void mix_q4(const page_job *job) { mix_page(KV_Q4, job); }

static const attention_kernels ATTENTION = {{NULL, score_q8, score_q4},
                                            {NULL, mix_q8, mix_q4},
                                            softmax,
                                            hadamard,
                                            to_bytes,
                                            to_halves,
                                            merge};
