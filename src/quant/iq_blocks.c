#include "quant/iq_blocks.h"

#include "base/error.h"
#include "quant/codebooks.h"
#include "quant/half.h"

/* Where 7 signs are stored, the eighth makes the number of negatives even. */
static unsigned even_signs(int seven) {
    return (unsigned)(seven | __builtin_parity((unsigned)seven) << 7);
}

/* `word` has four times 7 signs, then the scale of all 32 values. */
static iq_octet xxs_octet(int first, int second, const uint8_t *word, int n) {
    return (iq_octet){{first, second}, even_signs(bits_at(word, n % 4 * 7, 7)), word[3] >> 4};
}

/* `data` points just past the block's scale d. */
static iq_octet octet_at(weight_type type, const uint8_t *data, int n) {
    switch (type) {
    case TYPE_IQ3_S:
        return (iq_octet){{data[2 * n] | bits_at(data + 64, 2 * n, 1) << 8,
                           data[2 * n + 1] | bits_at(data + 64, 2 * n + 1, 1) << 8},
                          data[72 + n],
                          bits_at(data + 104, n / 4 * 4, 4)};
    case TYPE_IQ3_XXS: return xxs_octet(data[2 * n], data[2 * n + 1], data + 64 + n / 4 * 4, n);
    case TYPE_IQ2_S:
        return (iq_octet){{data[n] | bits_at(data + 64, 2 * n, 2) << 8},
                          data[32 + n],
                          bits_at(data + 72, n / 2 * 4, 4)};
    case TYPE_IQ2_XS:
        return (iq_octet){{bits_at(data, 16 * n, 9)},
                          even_signs(data[2 * n + 1] >> 1),
                          bits_at(data + 64, n / 2 * 4, 4)};
    case TYPE_IQ2_XXS: return xxs_octet(data[n / 4 * 8 + n % 4], 0, data + n / 4 * 8 + 4, n);
    case TYPE_IQ1_S:
        return (iq_octet){{data[n] | bits_at(data + 32, n / 4 * 16 + n % 4 * 3, 3) << 8},
                          255U * bits_at(data + 32, n / 4 * 16 + 15, 1),
                          bits_at(data + 32, n / 4 * 16 + 12, 3)};
    default:
        return (iq_octet){{data[n] | bits_at(data + 32, 4 * n, 3) << 8},
                          255U * bits_at(data + 32, 4 * n + 3, 1),
                          bits_at(data + 48, n / 8 * 16 + n / 2 % 4 * 3, 3)};
    }
}

/* IQ1_M keeps d in the top nibbles of its four 16-bit words of scales. */
static uint16_t scattered_half(const uint8_t *words) {
    int half = 0;
    for (int i = 0; i < 4; i++) half |= words[2 * i + 1] >> 4 << 4 * i;
    return (uint16_t)half;
}

uint16_t iq_block_fields(weight_type type, const uint8_t *block, iq_octet out[IQ_OCTETS]) {
    bool scattered = type == TYPE_IQ1_M;
    for (int n = 0; n < IQ_OCTETS; n++) out[n] = octet_at(type, block + (scattered ? 0 : 2), n);
    return scattered ? scattered_half(block + 48) : half_at(block);
}

void iq_block_open(weight_type type, const uint8_t *block, open_block *out) {
    codebook book = codebook_of(type);
    INVARIANT(book.entries);
    iq_octet octets[IQ_OCTETS];
    out->scale = book.unit * float_from_f16(iq_block_fields(type, block, octets));
    out->group_values = 16;
    for (int n = 0; n < IQ_OCTETS; n++) {
        iq_octet own = octets[n];
        uint32_t levels = book.entries[own.index[0]];
        if (book.entry_values == 4) levels |= book.entries[own.index[1]] << 4;
        out->group_scale[n / 2] = (int8_t)(2 * own.scale + 1);
        for (int i = 0; i < 8; i++)
            out->code[8 * n + i] =
                book.levels[(levels >> (i % 4 * 8 + i / 4 * 4) & 7) + 8 * (own.signs >> i & 1)];
    }
}
