#include "cpu/strips.h"

#include <string.h>

/* Where a block keeps its 16-bit floats and its 32-bit words, as byte offsets and counts. */
typedef struct {
    int halves_at, halves, words_at, words;
} block_fields;

static block_fields fields_of(weight_type type) {
    int bytes = TYPE_INFO[type].block_bytes;
    if (type == TYPE_F32) return (block_fields){0, 0, 0, 1};
    if (type == TYPE_Q6_K) return (block_fields){bytes - 2, 1, 0, bytes / 4};
    int halves = bytes % 4 ? 1 : 2;
    return (block_fields){0, halves, 2 * halves, (bytes - 2 * halves) / 4};
}

static bool has_fifth_bits(weight_type type) { return type == TYPE_Q5_0 || type == TYPE_Q5_1; }

/* Bit 4q + j goes to bit 8j + q. The multiply lays a nibble down four times, 7 bits apart. */
static void spread_fifth_bits(uint8_t *word) {
    uint32_t bits, spread = 0;
    memcpy(&bits, word, 4);
    for (int q = 0; q < 8; q++) spread |= ((bits >> 4 * q & 15) * 0x00204081 & 0x01010101) << q;
    memcpy(word, &spread, 4);
}

static void gather_fifth_bits(uint8_t *word) {
    uint32_t spread, bits = 0;
    memcpy(&spread, word, 4);
    for (int q = 0; q < 8; q++) bits |= ((spread >> q & 0x01010101) * 0x01020408 >> 24) << 4 * q;
    memcpy(word, &bits, 4);
}

/* Copies one field of every row into a line. */
static inline uint8_t *pack_line(const uint8_t *field, size_t row_bytes, size_t size,
                                 uint8_t *line) {
    for (size_t o = 0; o < STRIP; o++) memcpy(line + o * size, field + o * row_bytes, size);
    return line + STRIP * size;
}

void strip_pack(weight_type type, const uint8_t *rows, int columns, uint8_t *strip) {
    block_fields fields = fields_of(type);
    size_t row_bytes = type_bytes(type, (size_t)columns);
    for (size_t at = 0; at < row_bytes; at += (size_t)TYPE_INFO[type].block_bytes) {
        for (int i = 0; i < fields.halves; i++)
            strip = pack_line(rows + at + fields.halves_at + 2 * i, row_bytes, 2, strip);
        uint8_t *first_words = strip;
        for (int i = 0; i < fields.words; i++)
            strip = pack_line(rows + at + fields.words_at + 4 * i, row_bytes, 4, strip);
        if (has_fifth_bits(type))
            for (int o = 0; o < STRIP; o++) spread_fifth_bits(first_words + 4 * o);
    }
}

void strip_read_block(weight_type type, const uint8_t *strip, int index, int output, uint8_t *out) {
    block_fields fields = fields_of(type);
    const uint8_t *line = strip + (size_t)index * STRIP * (size_t)TYPE_INFO[type].block_bytes;
    for (int i = 0; i < fields.halves; i++, line += HALF_LINE)
        memcpy(out + fields.halves_at + 2 * i, line + 2 * output, 2);
    for (int i = 0; i < fields.words; i++, line += LINE)
        memcpy(out + fields.words_at + 4 * i, line + 4 * output, 4);
    if (has_fifth_bits(type)) gather_fifth_bits(out + fields.words_at);
}

void strip_decode_row(weight_type type, const uint8_t *strip, int columns, int output, float *out) {
    int values = TYPE_INFO[type].block_values;
    for (int index = 0; index < columns / values; index++) {
        uint8_t block[MAX_BLOCK_BYTES];
        strip_read_block(type, strip, index, output, block);
        blocks_decode(type, block, (size_t)values, out + index * values);
    }
}
