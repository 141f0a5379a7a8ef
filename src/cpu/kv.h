/* A pool of KV pages. A page holds PAGE_TOKENS positions as one chunk for each layer and head.
 *
 * A chunk is two F16 matrices in strips, so that the product kernels read it directly: keys as
 * [position][head_size], to give scores, then values as [dimension][position], to mix them.
 * Sliding layers have a pool of their own, in which each sequence goes round a ring of pages. */
#pragma once

#include "base/memory.h"
#include "cpu/kernels/kernels.h"
#include "plan/batch.h"
#include "plan/step.h"

typedef struct {
    int layers, head_size, heads;
    int window, ring_pages; /* 0 unless the layers slide */
    int padded_size;        /* head_size as whole strips */
    size_t key_bytes, chunk_bytes, page_bytes;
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

/* Slots are those of the sequence; only their place within the page is used. */
void kv_store(const kv_pool *kv, uint8_t *chunk, int slot, const float *key, const float *value);
void kv_copy(const kv_pool *kv, uint8_t *to, int to_slot, const uint8_t *from, int from_slot);
