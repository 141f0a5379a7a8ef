#include "backends/cpu/kv.h"

#include <string.h>

_Static_assert((int)KV_PADDING == STRIP, "heads are padded to whole strips");
_Static_assert((int)MAX_HEAD_SIZE <= LONGEST_HEAD, "every head fits a byte_head");

/* ---- The layout ---- */

static kv_side side_of_keys(kv_type type, int size) {
    int padded = ROUND_UP(size, STRIP), quads = padded / (type == KV_Q8 ? 4 : 8);
    size_t bytes = PAGE_TOKENS * kv_key_bytes(type, size);
    if (type == KV_F16)
        return (kv_side){type,
                         size,
                         padded,
                         .bytes = bytes,
                         .pieces = size,
                         .piece_bytes = 2,
                         .stride = HALF_LINE,
                         .run = STRIP,
                         .run_stride = size * HALF_LINE,
                         .step = 2};
    return (kv_side){type,
                     size,
                     padded,
                     .bytes = bytes,
                     .pieces = quads,
                     .piece_bytes = 4,
                     .stride = 4 * PAGE_TOKENS,
                     .run = PAGE_TOKENS,
                     .step = 4};
}

static kv_side side_of_values(kv_type type, int size, size_t offset) {
    int padded = ROUND_UP(size, STRIP), pieces = type == KV_Q8 ? padded : padded / 2;
    size_t bytes = PAGE_TOKENS * kv_value_bytes(type, size);
    if (type == KV_F16)
        return (kv_side){type,
                         size,
                         padded,
                         offset,
                         bytes,
                         .pieces = padded / STRIP,
                         .piece_bytes = HALF_LINE,
                         .stride = PAGE_TOKENS * HALF_LINE,
                         .run = 1,
                         .run_stride = HALF_LINE};
    return (kv_side){type,
                     size,
                     padded,
                     offset,
                     bytes,
                     .pieces = pieces,
                     .piece_bytes = 1,
                     .stride = 4,
                     .run = PAGE_QUADS,
                     .run_stride = 1,
                     .step = 4 * pieces};
}

/* Without this skew, a head's chunks in successive pages would compete for a few cache sets. */
static size_t skewed(size_t page_bytes) {
    enum { SKEW = 4096 };
    return page_bytes && page_bytes % (4 * SKEW) == 0 ? page_bytes + SKEW : page_bytes;
}

/* Appends the group's chunks to a page, or its ring to a state. */
static void add_group(kv_memory *all, const kv_group *group, kv_types types) {
    kv_pool *kv = &all->groups[all->group_count++];
    *kv = (kv_pool){group->layers, group->kv_heads, kv_group_ring_pages(group),
                    side_of_keys(types.keys, group->key_size)};
    kv->values = side_of_values(types.values, group->value_size, kv->keys.bytes);
    kv->chunk_bytes = kv->keys.bytes + kv->values.bytes;
    size_t bytes = (size_t)kv->layers * (size_t)kv->heads * kv->chunk_bytes;
    if (kv->ring_pages) {
        kv->offset = all->ring_bytes;
        kv->page_bytes = skewed(bytes);
        all->ring_bytes += (size_t)kv->ring_pages * kv->page_bytes;
    } else {
        kv->offset = all->page_bytes;
        all->page_bytes += bytes;
    }
}

void kv_lay_out(kv_memory *all, const plan *model) {
    *all = (kv_memory){0};
    for (int i = 0; i < model->group_count; i++) add_group(all, &model->groups[i], model->kv);
    all->page_bytes = skewed(all->page_bytes);
    for (kv_pool *kv = all->groups; kv < all->groups + all->group_count; kv++) {
        kv->ring_bytes = all->ring_bytes;
        if (!kv->ring_pages) kv->page_bytes = all->page_bytes;
    }
}

void kv_close(kv_memory *all) {
    region_close(&all->pages);
    region_close(&all->rings);
}

bool kv_reserve(kv_memory *all, int pages, int states, bough_error *error) {
    kv_close(all);
    if (!region_open(&all->pages, (size_t)pages * all->page_bytes, true, error) ||
        !region_open(&all->rings, (size_t)states * all->ring_bytes, true, error))
        return FAIL_IN(error, "KV cache");
    for (kv_pool *kv = all->groups; kv < all->groups + all->group_count; kv++)
        kv->first = (kv->ring_pages ? all->rings.data : all->pages.data) + kv->offset;
    return true;
}

/* ---- Copying ---- */

static size_t scale_at(const kv_side *side, int slot) {
    return side->offset + (size_t)(slot % PAGE_TOKENS) * sizeof(float);
}

static size_t first_piece_at(const kv_side *side, int slot) {
    int place = slot % PAGE_TOKENS;
    return side->offset + (side->type == KV_F16 ? 0 : PAGE_SCALE_BYTES) +
           (size_t)(place / side->run * side->run_stride + place % side->run * side->step);
}

static inline void copy_each(const kv_side *side, uint8_t *to, const uint8_t *from, int from_stride,
                             size_t bytes) {
    for (int left = side->pieces, stride = side->stride; left > 0;
         left--, to += stride, from += from_stride)
        memcpy(to, from, bytes);
}

/* With a constant length, each copy compiles to one move. */
static void copy_pieces(const kv_side *side, uint8_t *to, const void *from, int from_stride) {
    switch (side->piece_bytes) {
    case 1: copy_each(side, to, from, from_stride, 1); break;
    case 2: copy_each(side, to, from, from_stride, 2); break;
    case 4: copy_each(side, to, from, from_stride, 4); break;
    default: copy_each(side, to, from, from_stride, HALF_LINE); break;
    }
}

void kv_copy(const kv_side *side, uint8_t *to, int to_slot, const uint8_t *from, int from_slot) {
    if (side->type != KV_F16)
        memcpy(to + scale_at(side, to_slot), from + scale_at(side, from_slot), sizeof(float));
    copy_pieces(side, to + first_piece_at(side, to_slot), from + first_piece_at(side, from_slot),
                side->stride);
}

void kv_move_slot(const kv_memory *all, const batch_sequence *sequence, int to, int from) {
    for (const kv_pool *kv = all->groups; kv < all->groups + all->group_count; kv++)
        for (int layer = 0; layer < kv->layers; layer++)
            for (int head = 0; head < kv->heads; head++) {
                uint8_t *target = kv_chunk(kv, sequence, to, layer, head);
                const uint8_t *source = kv_chunk(kv, sequence, from, layer, head);
                kv_copy(&kv->keys, target, to, source, from);
                kv_copy(&kv->values, target, to, source, from);
            }
}

/* ---- From floats to 8 bits ---- */

static void pad_head(const kv_side *side, const float *head, float *out) {
    memcpy(out, head, (size_t)side->size * sizeof *out);
    for (int d = side->size; d < side->padded; d++) out[d] = 0;
}

void kv_quantise(const kv_side *side, const kernel_set *kernels, const float *head,
                 byte_head *out) {
    float turned[LONGEST_HEAD];
    pad_head(side, head, turned);
    kernels->attention->hadamard(turned, side->padded);
    kernels->attention->to_bytes(turned, side->padded, out);
}

/* ---- From 8 bits to 4: a magnitude falls in one of 8 equal steps; the last is unbounded ---- */

static int16_t step_of(int16_t magnitude, int16_t reciprocal) {
    int16_t whole = (int16_t)(magnitude * reciprocal >> 16);
    return whole < 7 ? whole : 7;
}

/* Tries step widths from 12 to 18, and returns the reciprocal of the best. Sets *scale so that the
 * quantised head's projection onto the original is the original. */
static int16_t best_reciprocal(const int16_t *magnitudes, int size, float *scale) {
    int32_t squares = 0;
    for (int d = 0; d < size; d++) squares += magnitudes[d] * magnitudes[d];
    int16_t best = 0;
    float best_fit = -1;
    for (int width = 12; width <= 18; width++) {
        int16_t reciprocal = (int16_t)DIVIDE_UP(1 << 16, width);
        int32_t along = 0, length = 0;
        for (int d = 0; d < size; d++) {
            int16_t level = (int16_t)(16 * step_of(magnitudes[d], reciprocal) + 8);
            along += level * magnitudes[d];
            length += level * level;
        }
        float fit = (float)along * (float)along / (float)length;
        if (fit <= best_fit) continue;
        best_fit = fit;
        best = reciprocal;
        *scale = (float)squares / (float)MAX(along, 1);
    }
    return best;
}

/* Packs the head's codes in place. Those that share a byte lie `apart` dimensions apart. */
static void to_nibbles(byte_head *head, int size, int apart) {
    int16_t magnitudes[LONGEST_HEAD];
    uint8_t nibbles[LONGEST_HEAD] = {0};
    for (int d = 0; d < size; d++) magnitudes[d] = (int16_t)abs(head->code[d]);
    float scale = 0;
    int16_t reciprocal = best_reciprocal(magnitudes, size, &scale);
    head->scale *= scale;
    for (int d = 0; d < size; d++)
        nibbles[d] = (uint8_t)(step_of(magnitudes[d], reciprocal) ^ (head->code[d] < 0 ? 15 : 0));
    for (int d = 0; d < size; d += 2 * apart)
        for (int i = 0; i < apart; i++)
            head->code[d / 2 + i] = (int8_t)(nibbles[d + i] << 4 | nibbles[d + apart + i]);
}

static void store_side(const kv_pool *kv, const kernel_set *kernels, const kv_side *side,
                       uint8_t *chunk, int slot, const float *head) {
    uint8_t *first = chunk + first_piece_at(side, slot);
    if (side->type == KV_F16) {
        float padded[LONGEST_HEAD];
        uint16_t halves[LONGEST_HEAD];
        pad_head(side, head, padded);
        kernels->attention->to_halves(padded, side->padded, halves);
        copy_pieces(side, first, halves, side->piece_bytes);
        return;
    }
    byte_head bytes;
    kv_quantise(side, kernels, head, &bytes);
    if (side->type == KV_Q4) to_nibbles(&bytes, side->padded, side == &kv->keys ? 4 : STRIP / 2);
    copy_pieces(side, first, bytes.code, side->piece_bytes);
    /* The division normalises the Hadamard transform, which is applied again to the query or to the
     * output. Like an F16 value, a scale is always finite. */
    float scale = bytes.scale < 1e30F ? bytes.scale / (float)hadamard_block(side->padded) : 1e30F;
    memcpy(chunk + scale_at(side, slot), &scale, sizeof scale);
}

void kv_store(const kv_pool *kv, const kernel_set *kernels, uint8_t *chunk, int slot,
              const float *key, const float *value) {
    store_side(kv, kernels, &kv->keys, chunk, slot, key);
    store_side(kv, kernels, &kv->values, chunk, slot, value);
}
