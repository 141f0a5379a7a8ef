/* Random bytes are a valid block of any weight type, but for its floats. */
#pragma once

#include "random.h"

#include "quant/blocks.h"
#include "quant/half.h"

static inline void put_float(uint64_t *seed, float most, weight_type type, uint8_t *at) {
    float value = most * random_signed(seed);
    uint32_t bits = bits_from_float(value);
    if (type != TYPE_F32) bits = type == TYPE_F16 ? f16_from_float(value) : bits >> 16;
    memcpy(at, &bits, FLOAT_BYTES(type));
}

/* Gives a block sane floats: up to `most` in size, or for IQ1_M up to 2. */
static inline void put_floats(uint64_t *seed, float most, weight_type type, uint8_t *block) {
    const type_info *info = &TYPE_INFO[type];
    if (type_is_float(type)) {
        put_float(seed, most, type, block);
    } else if (type_is_mlx(type)) {
        for (int i = 0; i < 2; i++)
            put_float(seed, most, info->mlx_scale_type,
                      block + i * FLOAT_BYTES(info->mlx_scale_type));
    } else if (type == TYPE_IQ1_M) {
        block[55] &= 0xBF; /* the top bit of d's exponent */
    } else {
        int count = info->block_bytes % 4 == 0 && type != TYPE_IQ4_XS ? 2 : 1;
        bool last = type == TYPE_Q2_K || type == TYPE_Q3_K || type == TYPE_Q6_K;
        for (int i = 0; i < count; i++)
            put_float(seed, most, TYPE_F16,
                      block + (last ? info->block_bytes - 2 * count : 0) + 2 * i);
    }
}
