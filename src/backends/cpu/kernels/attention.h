/* Attention's kernels, and the layout of quantised keys and values in a KV page.
 *
 * One head's keys, or its values, start with PAGE_TOKENS F32 scales. Signed codes follow in quads:
 * four that one lane multiplies and adds up.
 *
 * - Keys are [quad][position][4], and quad q is dimensions 4q to 4q + 3.
 * - Values are [quad][dimension][4], and quad q is positions q, q + 16, q + 32 and q + 48.
 *
 * A 4-bit code c stands for 16c + 8. A byte has two of one position, the first in its high half:
 * for keys of quads 2q and 2q + 1, for values of dimensions d and d + 16 in each run of 32. */
#pragma once

#include "plan/batch.h"
#include "plan/kv_type.h"

enum {
    SPAN_PAGES = 4,
    SPAN = SPAN_PAGES * PAGE_TOKENS, /* positions that share a softmax */
    SCORE_STRIDE = SPAN + 16,        /* the padding keeps rows in different cache sets */
    PAGE_QUADS = PAGE_TOKENS / 4,
    PAGE_SCALE_BYTES = PAGE_TOKENS * sizeof(float),
    LONGEST_HEAD = 512,
};

typedef struct {
    float max, sum;
} softmax_totals;

/* A head quantised to 8 bits. */
typedef struct {
    int8_t code[LONGEST_HEAD];
    float scale;
    int32_t sum; /* of the codes */
} byte_head;

/* Up to TILE_ROWS queries, and one KV head's keys or values in one page. */
typedef struct {
    const uint8_t *stored;
    const uint8_t *ahead; /* where to prefetch from, as many bytes as are read */
    int size;             /* of a head, padded */
    int rows;
    const byte_head *queries;
    float *scores; /* [row][SCORE_STRIDE] */
    float *mixed;  /* [row][size] */
} page_job;

typedef void page_kernel(const page_job *job);

/* Every `size` is a multiple of KV_PADDING. */
typedef struct {
    /* Indexed by KV type. KV_F16 has none, since the matmul kernels read it. */
    page_kernel *score[KV_TYPES]; /* scores = queries . keys */
    /* mixed += scores * values. Each of a row's scores, times its value's scale, is first quantised
     * to 7 bits, relative to the largest in the page. */
    page_kernel *mix[KV_TYPES];
    /* scores[i] = exp(scores[i] - max) below `visible`, and 0 from there to `count`, a multiple
     * of PAGE_TOKENS. */
    softmax_totals (*softmax)(float *scores, int visible, int count);
    /* The Hadamard transform, unnormalised: multiplies each block of hadamard_block(size) values by
     * Sylvester's matrix. Doing so twice multiplies them by the block's length. */
    void (*hadamard)(float *head, int size);
    void (*to_bytes)(const float *head, int size, byte_head *out);
    /* Converts to F16. The result is always finite, since a masked position is multiplied by zero
     * and must then vanish. */
    void (*to_halves)(const float *head, int size, uint16_t *out);
    /* The online softmax: merges a later span's totals into a query's running ones, and its
     * weighted values into `total`. */
    void (*merge)(softmax_totals *running, float *total, softmax_totals next, const float *mixed,
                  int size);
} attention_kernels;

/* The largest power of two that divides the size. */
static inline int hadamard_block(int size) { return size & -size; }
