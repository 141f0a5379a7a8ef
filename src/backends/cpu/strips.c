#include "backends/cpu/strips.h"

#include "backends/cpu/kernels/layout.h"
#include "backends/cpu/relayout.h"

#include <string.h>

/* Where a block keeps its 16-bit fields and its 32-bit words, as byte offsets and counts. */
typedef struct {
    int halves_at, halves, words_at, words;
} block_fields;

static block_fields fields_of(weight_type type) {
    const type_info *info = &TYPE_INFO[type];
    int bytes = info->block_bytes, halves = bytes % 4 ? 1 : 2;
    if (type == TYPE_F32 || type == TYPE_IQ1_M ||
        (type_is_mlx(type) && info->mlx_scale_type == TYPE_F32))
        halves = 0;
    int words = (bytes - 2 * halves) / 4;
    bool halves_last = type == TYPE_Q2_K || type == TYPE_Q3_K || type == TYPE_Q6_K;
    return halves_last ? (block_fields){4 * words, halves, 0, words}
                       : (block_fields){0, halves, 2 * halves, words};
}

/* Copies one field of every row into a line. */
static inline uint8_t *pack_line(const uint8_t *field, size_t row_bytes, size_t size,
                                 uint8_t *line) {
    for (size_t first = 0; first < STRIP; first += 4)
        EACH(i, 4) memcpy(line + (first + i) * size, field + (first + i) * row_bytes, size);
    return line + STRIP * size;
}

static void pack_block(weight_type type, block_fields fields, const uint8_t *blocks,
                       size_t row_bytes, uint8_t *out) {
    for (int i = 0; i < fields.halves; i++)
        out = pack_line(blocks + fields.halves_at + 2 * i, row_bytes, 2, out);
    for (int i = 0; i < fields.words; i++)
        pack_line(blocks + fields.words_at + 4 * i, row_bytes, 4, out + i * LINE);
    relayout_for_strip(type, out);
}

/* Copies one plane's share of each of `count` lines, in pieces of a size that the
 * compiler knows. */
static uint8_t *cut_lines(const uint8_t *lines, int count, int size, int planes, int plane,
                          uint8_t *out) {
    enum { PIECE = 16 };
    int share = size / planes;
    for (int at = 0; at < share; at += PIECE)
        for (int i = 0; i < count; i++)
            memcpy(out + i * share + at, lines + i * size + plane * share + at, PIECE);
    return out + count * share;
}

void strip_pack(weight_type type, const uint8_t *rows, int columns, strip_place strip) {
    block_fields fields = fields_of(type);
    size_t row_bytes = type_bytes(type, (size_t)columns), outputs = (size_t)(STRIP / strip.planes);
    for (size_t at = 0; at < row_bytes; at += (size_t)TYPE_INFO[type].block_bytes) {
        if (strip.planes == 1) {
            pack_block(type, fields, rows + at, row_bytes, strip.data + at * STRIP);
            continue;
        }
        _Alignas(64) uint8_t block[STRIP * MAX_BLOCK_BYTES];
        pack_block(type, fields, rows + at, row_bytes, block);
        for (int plane = 0; plane < strip.planes; plane++) {
            uint8_t *out = strip.data + plane * strip.plane_stride + at * outputs;
            out = cut_lines(block, fields.halves, HALF_LINE, strip.planes, plane, out);
            cut_lines(block + fields.halves * HALF_LINE, fields.words, LINE, strip.planes, plane,
                      out);
        }
    }
}

void strip_read_block(weight_type type, strip_place strip, int index, int output, uint8_t *out) {
    block_fields fields = fields_of(type);
    int outputs = STRIP / strip.planes;
    const uint8_t *line = strip.data + output / outputs * strip.plane_stride +
                          (size_t)index * outputs * TYPE_INFO[type].block_bytes;
    output %= outputs;
    for (int i = 0; i < fields.halves; i++, line += 2 * outputs)
        memcpy(out + fields.halves_at + 2 * i, line + 2 * output, 2);
    uint8_t words[MAX_BLOCK_BYTES / 4][RESTORE_OUTPUTS * 4];
    int lane = output % RESTORE_OUTPUTS;
    for (int i = 0; i < fields.words; i++, line += 4 * outputs)
        memcpy(words[i], line + 4 * (output - lane), sizeof words[i]);
    relayout_for_file(type, (uint8_t *)words);
    for (int i = 0; i < fields.words; i++)
        memcpy(out + fields.words_at + 4 * i, &words[i][4 * lane], 4);
}

void strip_decode_row(weight_type type, strip_place strip, int columns, int output, float *out) {
    int values = TYPE_INFO[type].block_values;
    for (int index = 0; index < columns / values; index++) {
        uint8_t block[MAX_BLOCK_BYTES];
        strip_read_block(type, strip, index, output, block);
        blocks_decode(type, block, (size_t)values, out + index * values);
    }
}
