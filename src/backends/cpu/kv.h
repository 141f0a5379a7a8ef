/* The paged KV cache. A page holds PAGE_TOKENS positions, as one chunk for each layer and KV head.
 *
 * A chunk is its keys, then its values, laid out for the kernels. In F16 they are two matrices in
 * strips, which the matmul kernels read: keys as [position][head_size], to give scores, and values
 * as [dimension][position], to give their weighted sum. kernels/attention.h has the quantised
 * types. Sliding-window layers have a pool of their own, in which each sequence has a ring buffer
 * of pages. */
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "base/memory.h"
#include "plan/step.h"

/* The layout of a chunk's keys, or its values. Position p is stored in `pieces` pieces, `stride`
 * bytes apart, and the first is p / run * run_stride + p % run * step bytes after any scales. */
typedef struct {
    kv_type type;
    size_t offset, bytes; /* in the chunk */
    int pieces, piece_bytes, stride;
    int run, run_stride, step;
} kv_side;

typedef struct {
    int layers, head_size, heads;
    int window, ring_pages; /* 0 except in the pool for sliding-window layers */
    int padded_size;        /* head_size, rounded up to whole strips */
    kv_side keys, values;
    size_t chunk_bytes, page_bytes;
    region memory;
} kv_pool;

void kv_lay_out(kv_pool *kv, const plan *model, bool sliding);
bool kv_reserve(kv_pool *kv, int pages, bough_error *error);

static inline uint8_t *kv_chunk(const kv_pool *kv, const batch_sequence *sequence, int slot,
                                int layer, int head) {
    int index = slot / PAGE_TOKENS;
    int page = kv->window ? sequence->state * kv->ring_pages + index % kv->ring_pages
                          : sequence->pages[index];
    return kv->memory.data + (size_t)page * kv->page_bytes +
           (size_t)(layer * kv->heads + head) * kv->chunk_bytes;
}

/* Pads a query, key or value of head_size floats, applies the Hadamard transform, and quantises it
 * to 8 bits. */
void kv_quantise(const kv_pool *kv, const kernel_set *kernels, const float *head, byte_head *out);

/* These take chunks. Slots are those of the sequence; only their place within the page is used. */
void kv_store(const kv_pool *kv, const kernel_set *kernels, uint8_t *chunk, int slot,
              const float *key, const float *value);
void kv_copy(const kv_side *side, uint8_t *to, int to_slot, const uint8_t *from, int from_slot);
