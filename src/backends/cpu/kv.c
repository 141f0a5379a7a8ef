#include "backends/cpu/kv.h"

#include <string.h>

_Static_assert((int)KV_PADDING == STRIP, "heads are padded to whole strips");
_Static_assert((int)MAX_HEAD_SIZE <= LONGEST_HEAD, "every head fits a byte_head");

static kv_side side_of_keys(kv_type type, int size, int padded) {
    size_t bytes = PAGE_TOKENS * kv_key_bytes(type, size);
    if (type == KV_F16)
        return (kv_side){type, 0, bytes, size, 2, HALF_LINE, STRIP, size * HALF_LINE, 2};
    int quads = padded / (type == KV_Q8 ? 4 : 8);
    return (kv_side){type, 0, bytes, quads, 4, 4 * PAGE_TOKENS, PAGE_TOKENS, 0, 4};
}

static kv_side side_of_values(kv_type type, int padded, size_t offset) {
    size_t bytes = PAGE_TOKENS * kv_value_bytes(type, padded);
    if (type == KV_F16)
        return (kv_side){type, offset,   bytes, padded / STRIP, HALF_LINE, PAGE_TOKENS * HALF_LINE,
                         1,    HALF_LINE};
    int pieces = type == KV_Q8 ? padded : padded / 2;
    return (kv_side){type, offset, bytes, pieces, 1, 4, PAGE_QUADS, 1, 4 * pieces};
}

void kv_lay_out(kv_pool *kv, const plan *model, bool sliding) {
    enum { SKEW = 4096 };
    kv->layers = sliding ? model->sliding_layers : model->kv_layers;
    if (sliding && kv->layers) {
        /* A pass stores all its rows before the first of them reads its window. */
        kv->window = model->window;
        kv->ring_pages = DIVIDE_UP(model->window + MAX_BATCH_ROWS, PAGE_TOKENS) + 1;
    }
    kv->head_size = model->head_size;
    kv->heads = model->kv_heads;
    kv->padded_size = ROUND_UP(model->head_size, STRIP);
    kv->keys = side_of_keys(model->kv.keys, kv->head_size, kv->padded_size);
    kv->values = side_of_values(model->kv.values, kv->padded_size, kv->keys.bytes);
    kv->chunk_bytes = kv->keys.bytes + kv->values.bytes;
    kv->page_bytes = (size_t)kv->layers * (size_t)kv->heads * kv->chunk_bytes;
    /* Without this skew, a head's chunks in successive pages would compete for a few cache sets. */
    if (kv->page_bytes % (4 * SKEW) == 0) kv->page_bytes += SKEW;
}

bool kv_reserve(kv_pool *kv, int pages, bough_error *error) {
    region_close(&kv->memory);
    return region_open(&kv->memory, (size_t)pages * kv->page_bytes, true, error) ||
           FAIL_IN(error, "KV cache");
}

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

static void pad_head(const kv_pool *kv, const float *head, float *out) {
    memcpy(out, head, (size_t)kv->head_size * sizeof *out);
    for (int d = kv->head_size; d < kv->padded_size; d++) out[d] = 0;
}

void kv_quantise(const kv_pool *kv, const kernel_set *kernels, const float *head, byte_head *out) {
    float turned[LONGEST_HEAD];
    pad_head(kv, head, turned);
    kernels->attention->hadamard(turned, kv->padded_size);
    kernels->attention->to_bytes(turned, kv->padded_size, out);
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
        pad_head(kv, head, padded);
        kernels->attention->to_halves(padded, kv->padded_size, halves);
        copy_pieces(side, first, halves, side->piece_bytes);
        return;
    }
    byte_head bytes;
    kv_quantise(kv, kernels, head, &bytes);
    if (side->type == KV_Q4) to_nibbles(&bytes, kv->padded_size, side == &kv->keys ? 4 : STRIP / 2);
    copy_pieces(side, first, bytes.code, side->piece_bytes);
    /* The division normalises the Hadamard transform, which is applied again to the query or to the
     * output. Like an F16 value, a scale is always finite. */
    float scale =
        bytes.scale < 1e30F ? bytes.scale / (float)hadamard_block(kv->padded_size) : 1e30F;
    memcpy(chunk + scale_at(side, slot), &scale, sizeof scale);
}

void kv_store(const kv_pool *kv, const kernel_set *kernels, uint8_t *chunk, int slot,
              const float *key, const float *value) {
    store_side(kv, kernels, &kv->keys, chunk, slot, key);
    store_side(kv, kernels, &kv->values, chunk, slot, value);
}
