/* How keys and values are stored. Each head of each position is converted on its own, so what is
 * stored depends on no other row.
 *
 * The quantised types pad a head with zeros and rotate it by a fixed Hadamard matrix, which spreads
 * out its outliers. They then store 8-bit or 4-bit codes with one F32 scale. */
#pragma once

#include "base/numbers.h"

typedef enum { KV_F16, KV_Q8, KV_Q4, KV_TYPES } kv_type;

typedef struct {
    kv_type keys, values;
} kv_types;

enum { KV_PADDING = 32 }; /* a stored head is a multiple of this long, unless it is an F16 key */

static inline const char *kv_type_name(kv_type type) {
    return type == KV_F16 ? "f16" : type == KV_Q8 ? "q8_0" : "q4_0";
}

static inline size_t kv_value_bytes(kv_type type, int head_size) {
    size_t padded = ROUND_UP((size_t)head_size, KV_PADDING);
    return type == KV_F16 ? 2 * padded : (type == KV_Q8 ? padded : padded / 2) + sizeof(float);
}

static inline size_t kv_key_bytes(kv_type type, int head_size) {
    return type == KV_F16 ? 2 * (size_t)head_size : kv_value_bytes(type, head_size);
}
