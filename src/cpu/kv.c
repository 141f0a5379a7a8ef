#include "cpu/kv.h"

#include "base/numbers.h"
#include "format/half.h"

void kv_lay_out(kv_pool *kv, const plan *model, bool sliding) {
    kv->layers = sliding ? model->sliding_layers : model->kv_layers;
    if (sliding && kv->layers) {
        /* A pass stores all its rows before the first of them reads its window. */
        kv->window = model->window;
        kv->ring_pages = DIVIDE_UP(model->window + MAX_BATCH_ROWS, PAGE_TOKENS) + 1;
    }
    kv->head_size = model->head_size;
    kv->heads = model->kv_heads;
    kv->padded_size = ROUND_UP(model->head_size, STRIP);
    kv->key_bytes = (size_t)kv->head_size * PAGE_TOKENS * sizeof(uint16_t);
    kv->chunk_bytes = kv->key_bytes + (size_t)kv->padded_size * PAGE_TOKENS * sizeof(uint16_t);
    /* An odd count of chunks, or a head's chunks in successive pages would share cache sets. */
    kv->page_bytes = ((size_t)kv->layers * (size_t)model->kv_heads | 1) * kv->chunk_bytes;
}

bool kv_reserve(kv_pool *kv, int pages, bough_error *error) {
    region_close(&kv->memory);
    return region_open(&kv->memory, (size_t)pages * kv->page_bytes, true, error) ||
           FAIL_IN(error, "KV cache");
}

/* Offsets in halves. A key's dimensions lie STRIP apart; a value's come in runs of STRIP. */
static size_t key_at(const kv_pool *kv, int slot) {
    int place = slot % PAGE_TOKENS;
    return (size_t)place / STRIP * kv->head_size * STRIP + place % STRIP;
}

static size_t value_at(const kv_pool *kv, int slot, int dimension) {
    return kv->key_bytes / sizeof(uint16_t) +
           (size_t)((dimension / STRIP * PAGE_TOKENS + slot % PAGE_TOKENS) * STRIP +
                    dimension % STRIP);
}

/* Always finite, since a masked position is multiplied by zero and must then vanish. */
static uint16_t finite_half(float value) {
    uint16_t half = f16_from_float(value);
    return (half & 0x7C00) == 0x7C00 ? (half & 0x8000) | 0x7BFF : half;
}

void kv_store(const kv_pool *kv, uint8_t *chunk, int slot, const float *key, const float *value) {
    uint16_t *halves = (uint16_t *)chunk, *keys = halves + key_at(kv, slot);
    for (int d = 0; d < kv->head_size; d++) {
        keys[d * STRIP] = finite_half(key[d]);
        halves[value_at(kv, slot, d)] = finite_half(value[d]);
    }
}

void kv_copy(const kv_pool *kv, uint8_t *to, int to_slot, const uint8_t *from, int from_slot) {
    uint16_t *target = (uint16_t *)to;
    const uint16_t *source = (const uint16_t *)from;
    size_t to_key = key_at(kv, to_slot), from_key = key_at(kv, from_slot);
    for (int d = 0; d < kv->head_size; d++)
        target[to_key + (size_t)d * STRIP] = source[from_key + (size_t)d * STRIP];
    for (int d = 0; d < kv->head_size; d += STRIP)
        memcpy(target + value_at(kv, to_slot, d), source + value_at(kv, from_slot, d), HALF_LINE);
}
