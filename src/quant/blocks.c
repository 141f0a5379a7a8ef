#include "quant/blocks.h"

#include "quant/codebooks.h"
#include "quant/half.h"
#include "quant/iq_blocks.h"

#define GGUF_INFO(name, values, bytes) {#name, values, bytes},
#define MLX_INFO(name, bits, group, scale_type)                                                    \
    {#name, group, 2 * FLOAT_BYTES(TYPE_##scale_type) + (group) * (bits) / 8, bits,                \
     TYPE_##scale_type},

const type_info TYPE_INFO[TYPE_COUNT] = {{"F32", 1, 4},
                                         {"F16", 1, 2},
                                         {"BF16", 1, 2},
                                         EACH_GGUF_BLOCK_TYPE(GGUF_INFO) EACH_MLX_TYPE(MLX_INFO)};

static float f16_at(const uint8_t *bytes) { return float_from_f16(half_at(bytes)); }

/* The types with 32 values to a block. Those without an offset centre their codes on zero. */
static void open_small(const uint8_t *block, int bits, bool has_offset, open_block *out) {
    out->scale = f16_at(block);
    out->offset = has_offset ? f16_at(block + 2) : 0;
    out->has_offset = has_offset;
    out->group_scale[0] = out->group_offset[0] = 1;
    const uint8_t *data = block + (has_offset ? 4 : 2);
    if (bits == 8) {
        memcpy(out->code, data, 32);
        return;
    }
    const uint8_t *nibbles = data + (bits == 5 ? 4 : 0);
    int centre = has_offset ? 0 : 1 << (bits - 1);
    for (int i = 0; i < 32; i++) {
        int fifth = bits == 5 ? data[i / 8] >> (i % 8) & 1 : 0;
        out->code[i] = (int8_t)((nibbles[i % 16] >> (i / 16 * 4) & 15) + 16 * fifth - centre);
    }
}

/* Q4_K and Q5_K. Groups 0-3 keep scale and min in the low 6 bits of bytes 0-7; groups 4-7 have
 * their low 4 bits in bytes 8-11 and their high 2 in the bits left over. */
static void open_k(const uint8_t *block, int bits, open_block *out) {
    const uint8_t *packed = block + 4, *fifths = block + 16;
    const uint8_t *nibbles = block + (bits == 5 ? 48 : 16);
    out->scale = f16_at(block);
    out->offset = -f16_at(block + 2);
    out->has_offset = true;
    for (int g = 0; g < 4; g++) {
        out->group_scale[g] = (int8_t)(packed[g] & 63);
        out->group_offset[g] = (int8_t)(packed[g + 4] & 63);
        out->group_scale[g + 4] = (int8_t)((packed[g + 8] & 15) | (packed[g] >> 6) << 4);
        out->group_offset[g + 4] = (int8_t)(packed[g + 8] >> 4 | (packed[g + 4] >> 6) << 4);
    }
    for (int g = 0; g < 8; g++)
        for (int i = 0; i < 32; i++) {
            int low = nibbles[g / 2 * 32 + i] >> (g % 2 * 4) & 15;
            out->code[g * 32 + i] = (int8_t)(low + (bits == 5 ? 16 * (fifths[i] >> g & 1) : 0));
        }
}

/* Each half of 128 values has 64 bytes of nibbles and 32 of bit pairs, for four runs of 32. */
static void open_q6_k(const uint8_t *block, open_block *out) {
    out->scale = f16_at(block + 208);
    out->group_values = 16;
    memcpy(out->group_scale, block + 192, 16);
    for (int run = 0; run < 8; run++) {
        const uint8_t *nibbles = block + run / 4 * 64 + run % 2 * 32;
        const uint8_t *pairs = block + 128 + run / 4 * 32;
        for (int i = 0; i < 32; i++) {
            int low = nibbles[i] >> (run % 4 / 2 * 4) & 15, high = pairs[i] >> (run % 4 * 2) & 3;
            out->code[run * 32 + i] = (int8_t)(low + 16 * high - 32);
        }
    }
}

/* Q2_K and Q3_K: each half of 128 values has 32 bytes of bit pairs, for four runs of 32. */
static int bit_pair(const uint8_t *pairs, int i) {
    return pairs[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3;
}

static void open_q2_k(const uint8_t *block, open_block *out) {
    out->scale = f16_at(block + 80);
    out->offset = -f16_at(block + 82);
    out->has_offset = true;
    out->group_values = 16;
    for (int g = 0; g < 16; g++) {
        out->group_scale[g] = (int8_t)(block[g] & 15);
        out->group_offset[g] = (int8_t)(block[g] >> 4);
    }
    for (int i = 0; i < 256; i++) out->code[i] = (int8_t)bit_pair(block + 16, i);
}

/* The scales have 8 bytes of nibbles, then 4 of bit pairs. */
static void open_q3_k(const uint8_t *block, open_block *out) {
    out->scale = f16_at(block + 108);
    out->group_values = 16;
    for (int g = 0; g < 16; g++) {
        int low = block[96 + g % 8] >> (g / 8 * 4) & 15,
            high = block[104 + g % 4] >> (g / 4 * 2) & 3;
        out->group_scale[g] = (int8_t)(low + 16 * high - 32);
    }
    for (int i = 0; i < 256; i++)
        out->code[i] = (int8_t)(bit_pair(block + 32, i) + 4 * (block[i % 32] >> (i / 32) & 1) - 4);
}

static void open_iq4_group(const uint8_t *nibbles, int8_t *codes) {
    for (int i = 0; i < 32; i++) codes[i] = LEVELS_IQ4[nibbles[i % 16] >> (i / 16 * 4) & 15];
}

static void open_iq4_nl(const uint8_t *block, open_block *out) {
    out->scale = f16_at(block);
    out->group_scale[0] = 1;
    open_iq4_group(block + 2, out->code);
}

static void open_iq4_xs(const uint8_t *block, open_block *out) {
    out->scale = f16_at(block);
    for (int g = 0; g < 8; g++) {
        int low = block[4 + g / 2] >> (g % 2 * 4) & 15, high = half_at(block + 2) >> 2 * g & 3;
        out->group_scale[g] = (int8_t)(low + 16 * high - 32);
        open_iq4_group(block + 8 + 16 * g, out->code + 32 * g);
    }
}

static float float_at(weight_type type, const uint8_t *bytes) {
    if (type == TYPE_F16) return f16_at(bytes);
    uint32_t first = half_at(bytes);
    return float_from_bits(type == TYPE_BF16 ? first << 16
                                             : first | (uint32_t)half_at(bytes + 2) << 16);
}

static void open_mlx(const type_info *info, const uint8_t *block, open_block *out) {
    int bits = info->mlx_bits, float_bytes = FLOAT_BYTES(info->mlx_scale_type);
    out->scale = float_at(info->mlx_scale_type, block);
    out->offset = float_at(info->mlx_scale_type, block + float_bytes);
    out->has_offset = true;
    out->code_base = bits == 8 ? 128 : 0;
    memset(out->group_scale, 1, sizeof out->group_scale);
    memset(out->group_offset, 1, sizeof out->group_offset);
    for (int i = 0; i < info->block_values; i++) {
        int code = bits_at(block + 2 * float_bytes, i * bits, bits);
        out->code[i] = (int8_t)(code - out->code_base);
    }
}

void block_open(weight_type type, const uint8_t *block, open_block *out) {
    out->offset = 0;
    out->has_offset = false;
    out->group_values = 32;
    out->code_base = 0;
    switch (type) {
    case TYPE_Q4_0: open_small(block, 4, false, out); break;
    case TYPE_Q4_1: open_small(block, 4, true, out); break;
    case TYPE_Q5_0: open_small(block, 5, false, out); break;
    case TYPE_Q5_1: open_small(block, 5, true, out); break;
    case TYPE_Q4_K: open_k(block, 4, out); break;
    case TYPE_Q5_K: open_k(block, 5, out); break;
    case TYPE_Q6_K: open_q6_k(block, out); break;
    case TYPE_Q8_0: open_small(block, 8, false, out); break;
    case TYPE_Q2_K: open_q2_k(block, out); break;
    case TYPE_Q3_K: open_q3_k(block, out); break;
    case TYPE_IQ4_NL: open_iq4_nl(block, out); break;
    case TYPE_IQ4_XS: open_iq4_xs(block, out); break;
    default:
        if (type_is_mlx(type))
            open_mlx(&TYPE_INFO[type], block, out);
        else
            iq_block_open(type, block, out);
    }
}

static void decode_block(weight_type type, const uint8_t *bytes, float *out) {
    open_block block = {0};
    block_open(type, bytes, &block);
    for (int g = 0; g < TYPE_INFO[type].block_values / block.group_values; g++) {
        float scale = block.scale * (float)block.group_scale[g];
        /* Adding -0 changes no value, not even a zero's sign. */
        float offset = block.has_offset ? block.offset * (float)block.group_offset[g] : -0.0F;
        for (int i = g * block.group_values; i < (g + 1) * block.group_values; i++)
            out[i] = scale * (float)(block.code_base + block.code[i]) + offset;
    }
}

void blocks_decode(weight_type type, const void *blocks, size_t count, float *out) {
    const uint8_t *bytes = blocks;
    if (type == TYPE_F32)
        memcpy(out, bytes, count * sizeof *out);
    else if (type == TYPE_F16)
        for (size_t i = 0; i < count; i++) out[i] = f16_at(bytes + 2 * i);
    else if (type == TYPE_BF16)
        for (size_t i = 0; i < count; i++) out[i] = float_from_bf16(half_at(bytes + 2 * i));
    else
        for (size_t i = 0; i < count; i += (size_t)TYPE_INFO[type].block_values)
            decode_block(type, bytes + type_bytes(type, i), out + i);
}
