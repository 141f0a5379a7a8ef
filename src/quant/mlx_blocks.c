#include "quant/mlx_blocks.h"

#include <string.h>

bool mlx_type(int bits, int group, weight_type scale_type, weight_type *out) {
    for (weight_type type = 0; type < TYPE_COUNT; type++) {
        const type_info *info = &TYPE_INFO[type];
        if (type_is_mlx(type) && info->mlx_bits == bits && info->block_values == group &&
            info->mlx_scale_type == scale_type) {
            *out = type;
            return true;
        }
    }
    return false;
}

/* Blocks are small, so constant sizes make the copies several times faster. */
static inline void interleave(const uint8_t *codes, const uint8_t *scales, const uint8_t *biases,
                              size_t code_bytes, size_t float_bytes, size_t blocks, uint8_t *out) {
    for (size_t i = 0; i < blocks; i++, out += 2 * float_bytes + code_bytes) {
        memcpy(out, scales + i * float_bytes, float_bytes);
        memcpy(out + float_bytes, biases + i * float_bytes, float_bytes);
        memcpy(out + 2 * float_bytes, codes + i * code_bytes, code_bytes);
    }
}

void mlx_assemble(weight_type type, const void *codes, const void *scales, const void *biases,
                  size_t values, void *out) {
#define CASE(name, bits, group, scale_type)                                                        \
    case TYPE_##name:                                                                              \
        interleave(codes, scales, biases, (group) * (bits) / 8, FLOAT_BYTES(TYPE_##scale_type),    \
                   values / (group), out);                                                         \
        break;
    switch (type) {
        EACH_MLX_TYPE(CASE)
    default: break;
    }
}
