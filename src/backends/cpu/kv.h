/* The paged KV cache. A page holds PAGE_TOKENS positions, as one chunk for each group, layer and KV
 * head.
 *
 * A chunk is its keys, then its values, laid out for the kernels. In F16 they are two matrices in
 * strips, which the matmul kernels read: keys as [position][dimension], to give scores, and values
 * as [dimension][position], to give their weighted sum. kernels/attention.h has the quantised
 * types. A group that is kept in a ring has smaller pages of its own, in each sequence's state. */
#pragma once

#include "backends/cpu/kernels/kernels.h"
#include "base/memory.h"
#include "plan/step.h"

/* The layout of a chunk's keys, or its values. Position p is stored in `pieces` pieces, `stride`
 * bytes apart, and the first is p / run * run_stride + p % run * step bytes after any scales. */
typedef struct {
    kv_type type;
    int size, padded;     /* of a head; `padded` is rounded up to whole strips */
    size_t offset, bytes; /* in the chunk */
    int pieces, piece_bytes, stride;
    int run, run_stride, step;
} kv_side;

/* Where one group's chunks lie. */
typedef struct {
    int layers, heads; /* KV heads */
    int ring_pages;    /* 0 if it lies in ordinary pages */
    kv_side keys, values;
    size_t chunk_bytes;
    size_t offset;                 /* of its first chunk, in a page or in a state's rings */
    size_t page_bytes, ring_bytes; /* from one page to the next, and from one state to the next */
    uint8_t *first;                /* its first chunk in page 0, or in state 0 */
} kv_pool;

typedef struct {
    kv_pool groups[MAX_KV_GROUPS];
    int group_count;
    size_t page_bytes, ring_bytes; /* of one page, and of all the rings in one state */
    region pages, rings;
} kv_memory;

void kv_lay_out(kv_memory *all, const plan *model);
bool kv_reserve(kv_memory *all, int pages, int states, bough_error *error);
void kv_close(kv_memory *all);

static inline uint8_t *kv_chunk(const kv_pool *kv, const batch_sequence *sequence, int slot,
                                int layer, int head) {
    int index = slot / PAGE_TOKENS;
    size_t page = kv->ring_pages ? (size_t)sequence->state * kv->ring_bytes +
                                       (size_t)(index % kv->ring_pages) * kv->page_bytes
                                 : (size_t)sequence->pages[index] * kv->page_bytes;
    return kv->first + page + (size_t)(layer * kv->heads + head) * kv->chunk_bytes;
}

/* Pads a head of the side's size, applies the Hadamard transform, and quantises it to 8 bits. A
 * query has the size of a key. */
void kv_quantise(const kv_side *side, const kernel_set *kernels, const float *head, byte_head *out);

/* These take chunks. Slots are those of the sequence; only their place within the page is used. */
void kv_store(const kv_pool *kv, const kernel_set *kernels, uint8_t *chunk, int slot,
              const float *key, const float *value);
void kv_copy(const kv_side *side, uint8_t *to, int to_slot, const uint8_t *from, int from_slot);

/* Copies one of a sequence's slots to another, in every layer. */
void kv_move_slot(const kv_memory *all, const batch_sequence *sequence, int to, int from);
