#include "backends/vulkan/packing.h"

#include "base/numbers.h"
#include "quant/codebooks.h"
#include "quant/half.h"
#include "quant/iq_blocks.h"

enum { GROUP = 32, LINE_BITS = 128 };

/* The fields of a packing format that TYPE_INFO does not give. */
typedef struct {
    int codes, code_bits, scale_bits;
    bool halved, offset;
    int sign_bits, unit;
} recipe;

static const recipe RECIPES[TYPE_COUNT] = {
    [TYPE_F32] = {CODES_FLOAT, 32},
    [TYPE_F16] = {CODES_FLOAT, 16},
    [TYPE_BF16] = {CODES_FLOAT, 16},
    [TYPE_Q8_0] = {CODES_LINEAR, 8},
    [TYPE_Q4_0] = {CODES_LINEAR, 4},
    [TYPE_Q4_1] = {CODES_LINEAR, 4, .offset = true},
    [TYPE_Q5_0] = {CODES_LINEAR, 5},
    [TYPE_Q5_1] = {CODES_LINEAR, 5, .offset = true},
    [TYPE_Q2_K] = {CODES_LINEAR, 2, 4, .halved = true, .offset = true},
    [TYPE_Q3_K] = {CODES_LINEAR, 3, 6, .halved = true},
    [TYPE_Q4_K] = {CODES_LINEAR, 4, 6, .offset = true},
    [TYPE_Q5_K] = {CODES_LINEAR, 5, 6, .offset = true},
    [TYPE_Q6_K] = {CODES_LINEAR, 6, 8, .halved = true},
    [TYPE_IQ4_NL] = {CODES_LEVELS, 4},
    [TYPE_IQ4_XS] = {CODES_LEVELS, 4, 6},
    [TYPE_IQ3_S] = {CODES_QUADS, 9, 4, .sign_bits = 32},
    [TYPE_IQ3_XXS] = {CODES_QUADS, 8, 4, .sign_bits = 28, .unit = 1},
    [TYPE_IQ2_S] = {CODES_OCTETS, 10, 4, .halved = true, .sign_bits = 32, .unit = 3},
    [TYPE_IQ2_XS] = {CODES_OCTETS, 9, 4, .halved = true, .sign_bits = 28, .unit = 3},
    [TYPE_IQ2_XXS] = {CODES_OCTETS, 8, 4, .sign_bits = 28, .unit = 3},
    [TYPE_IQ1_S] = {CODES_TERNARY, 11, 3, .sign_bits = 1, .unit = 3},
    [TYPE_IQ1_M] = {CODES_TERNARY, 11, 3, .halved = true, .sign_bits = 4, .unit = 3},
};

typedef struct {
    recipe is;
    weight_type floats;
    int block_groups;
    int group_bits, small_bits;         /* a group's codes; its small scales and offsets */
    int lines, detail_bits;             /* of a stretch */
    int float_bits, factor_bits;        /* one of a block's factors; all of them */
    size_t details, factors, all_words; /* where these start in a strip, and where it ends */
} layout;

static layout layout_of(weight_type type, int columns) {
    const type_info *info = &TYPE_INFO[type];
    layout made = {RECIPES[type], type_is_float(type) ? type : TYPE_F16,
                   DIVIDE_UP(info->block_values, GROUP)};
    if (type_is_mlx(type)) {
        made.is = (recipe){CODES_LINEAR, info->mlx_bits, .offset = true};
        made.floats = info->mlx_scale_type;
    }
    recipe is = made.is;
    int codes = is.codes == CODES_LINEAR || is.codes == CODES_LEVELS ? GROUP
                : is.codes == CODES_FLOAT || is.codes == CODES_QUADS ? 8
                                                                     : 4;
    made.group_bits = codes * is.code_bits + is.sign_bits;
    made.small_bits = is.scale_bits << is.halved << is.offset;
    int record_bits = STRETCH_GROUPS * (made.group_bits + made.small_bits);
    made.lines = record_bits / LINE_BITS;
    made.detail_bits = ROUND_UP(record_bits % LINE_BITS, 16);
    made.float_bits = 8 * FLOAT_BYTES(made.floats);
    made.factor_bits = type_is_float(type) ? 0 : made.float_bits << is.offset;

    /* Only types without details can end within a stretch, and rows of floats are padded. */
    int groups = type_is_float(type) ? ROUND_UP(columns, GROUP) / 8 : columns / GROUP;
    size_t lines = (size_t)DIVIDE_UP(groups * made.lines, STRETCH_GROUPS);
    size_t details = (size_t)DIVIDE_UP(groups / STRETCH_GROUPS * made.detail_bits, 32);
    size_t factors = (size_t)DIVIDE_UP(groups / made.block_groups * made.factor_bits, 32);
    made.details = STRIP_OUTPUTS * 4 * lines;
    made.factors = made.details + STRIP_OUTPUTS * details;
    made.all_words = made.factors + STRIP_OUTPUTS * factors;
    return made;
}

uint32_t packing_format(weight_type type) {
    layout made = layout_of(type, 0);
    recipe is = made.is;
    int floats = made.floats == TYPE_F32   ? FLOATS_F32
                 : made.floats == TYPE_F16 ? FLOATS_F16
                                           : FLOATS_BF16;
    int unit = is.codes == CODES_LINEAR ? 8 - is.code_bits : is.unit;
    return (uint32_t)(is.codes << FORMAT_CODES | is.code_bits << FORMAT_CODE_BITS |
                      is.sign_bits << FORMAT_SIGN_BITS | is.scale_bits << FORMAT_SCALE_BITS |
                      is.halved << FORMAT_HALVED | is.offset << FORMAT_OFFSET |
                      floats << FORMAT_FLOATS |
                      __builtin_ctz((unsigned)made.block_groups) << FORMAT_BLOCK |
                      unit << FORMAT_UNIT);
}

size_t packing_strip_bytes(weight_type type, int columns) {
    return layout_of(type, columns).all_words * sizeof(uint32_t);
}

size_t packing_overrun(weight_type type, int columns) {
    if (type_is_float(type) || columns % OPERAND_COLUMNS == 0) return 0;
    return packing_strip_bytes(type, OPERAND_COLUMNS);
}

/* ORs a field into a stream of bits whose words lie `stride` apart. */
static void put_bits(uint32_t *words, size_t stride, int at, int count, uint32_t value) {
    uint64_t bits = (value & ((1ULL << count) - 1)) << at % 32;
    words[(size_t)at / 32 * stride] |= (uint32_t)bits;
    if (bits >> 32) words[((size_t)at / 32 + 1) * stride] |= (uint32_t)(bits >> 32);
}

/* The state of writing one output's row into a strip. */
typedef struct {
    const layout *plan;
    uint32_t *strip;
    int output;
    uint32_t record[RECORD_WORDS];
} row_writer;

static uint32_t *line_of(const row_writer *row, size_t line) {
    return row->strip + (line * STRIP_OUTPUTS + (size_t)row->output) * 4;
}

static void put_factor(const row_writer *row, int block, int which, uint32_t bits) {
    const layout *plan = row->plan;
    put_bits(row->strip + plan->factors + row->output, STRIP_OUTPUTS,
             block * plan->factor_bits + which * plan->float_bits, plan->float_bits, bits);
}

static void put_small(row_writer *row, int group, int half, int scale, int offset) {
    const layout *plan = row->plan;
    int bits = plan->is.scale_bits;
    int at = STRETCH_GROUPS * plan->group_bits + group % STRETCH_GROUPS * plan->small_bits +
             half * (bits << plan->is.offset);
    put_bits(row->record, 1, at, bits, (uint32_t)scale);
    if (plan->is.offset) put_bits(row->record, 1, at + bits, bits, (uint32_t)offset);
}

/* Moves the record into the strip, if `group` ends its stretch or the row. */
static void end_group(row_writer *row, int group, int groups) {
    const layout *plan = row->plan;
    int stretch = group / STRETCH_GROUPS, filled = group % STRETCH_GROUPS + 1;
    if (filled < STRETCH_GROUPS && group < groups - 1) return;
    for (int i = 0; i < DIVIDE_UP(filled * plan->lines, STRETCH_GROUPS); i++)
        memcpy(line_of(row, (size_t)stretch * plan->lines + i), row->record + 4 * i, 16);
    for (int at = 0; at < plan->detail_bits; at += 16)
        put_bits(row->strip + plan->details + row->output, STRIP_OUTPUTS,
                 stretch * plan->detail_bits + at, 16,
                 row->record[4 * plan->lines + at / 32] >> at % 32);
    memset(row->record, 0, sizeof row->record);
}

static void put_linear(const int8_t *codes, int bits, bool lowered, uint32_t *out) {
    uint8_t tops[GROUP];
    for (int i = 0; i < GROUP; i++)
        tops[i] = (uint8_t)((uint8_t)codes[i] << (8 - bits) ^ (lowered ? 0x80 : 0));
    uint32_t quads[GROUP / 4];
    memcpy(quads, tops, sizeof quads);
    for (int width = 8, above = 0; width; width /= 2) {
        if (!(bits & width)) continue;
        uint32_t mask = (0xFF00U >> width & 0xFF) * 0x01010101U;
        for (int q = 0; q < GROUP / 4; q++)
            out[above + q * width / 8] |= (quads[q] << above & mask) >> q * width % 8;
        above += width;
    }
}

static void put_levels(const int8_t *codes, uint32_t *out) {
    uint8_t levels[GROUP] = {0}, nibbles[GROUP / 2];
    for (int level = 1; level < 16; level++)
        for (int i = 0; i < GROUP; i++) levels[i] += codes[i] >= LEVELS_IQ4[level];
    for (int i = 0; i < GROUP / 2; i++)
        nibbles[i] = (uint8_t)(levels[2 * i] | levels[2 * i + 1] << 4);
    memcpy(out, nibbles, sizeof nibbles);
}

/* Exact, since the value came from that type. */
static uint32_t stored_bits(weight_type floats, float value) {
    if (floats == TYPE_F16) return f16_from_float(value);
    return bits_from_float(value) >> (floats == TYPE_BF16 ? 16 : 0);
}

static void put_plain_block(row_writer *row, weight_type type, const uint8_t *bytes, int index,
                            int groups) {
    const layout *plan = row->plan;
    recipe is = plan->is;
    open_block block;
    block_open(type, bytes, &block);
    put_factor(row, index, 0, stored_bits(plan->floats, block.scale));
    if (is.offset) put_factor(row, index, 1, stored_bits(plan->floats, block.offset));
    for (int g = 0; g < plan->block_groups; g++) {
        int group = index * plan->block_groups + g;
        uint32_t *out = row->record + group % STRETCH_GROUPS * is.code_bits;
        if (is.codes == CODES_LEVELS)
            put_levels(block.code + g * GROUP, out);
        else
            put_linear(block.code + g * GROUP, is.code_bits, is.offset && !block.code_base, out);
        for (int half = 0; is.scale_bits && half <= is.halved; half++) {
            int at = (g << is.halved) + half;
            put_small(row, group, half, block.group_scale[at],
                      is.offset ? block.group_offset[at] : 0);
        }
        end_group(row, group, groups);
    }
}

static void put_indexed_block(row_writer *row, weight_type type, const uint8_t *bytes, int index,
                              int groups) {
    const layout *plan = row->plan;
    recipe is = plan->is;
    iq_octet octets[IQ_OCTETS];
    put_factor(row, index, 0, iq_block_fields(type, bytes, octets));
    int entries = is.codes == CODES_QUADS ? 2 : 1, signs = DIVIDE_UP(is.sign_bits, 4);
    for (int g = 0; g < plan->block_groups; g++) {
        const iq_octet *own = octets + 4 * g;
        int group = index * plan->block_groups + g, at = g % STRETCH_GROUPS * plan->group_bits;
        for (int i = 0; i < 4 * entries; i++, at += is.code_bits)
            put_bits(row->record, 1, at, is.code_bits,
                     (uint32_t)own[i / entries].index[i % entries]);
        for (int i = 0; i * signs < is.sign_bits; i++)
            put_bits(row->record, 1, at + i * signs, signs, own[i].signs);
        for (int half = 0; half <= is.halved; half++)
            put_small(row, group, half, own[2 * half].scale, 0);
        end_group(row, group, groups);
    }
}

void packing_write_strip(weight_type type, const uint8_t *rows, int count, int columns,
                         uint32_t *strip) {
    layout plan = layout_of(type, columns);
    const type_info *info = &TYPE_INFO[type];
    size_t row_bytes = type_bytes(type, (size_t)columns);
    memset(strip, 0, plan.all_words * sizeof *strip);
    for (int output = 0; output < count; output++, rows += row_bytes) {
        row_writer row = {&plan, strip, output};
        if (type_is_float(type)) {
            for (size_t line = 0; line < row_bytes / 16; line++)
                memcpy(line_of(&row, line), rows + 16 * line, 16);
            if (row_bytes % 16)
                memcpy(line_of(&row, row_bytes / 16), rows + row_bytes / 16 * 16, row_bytes % 16);
            continue;
        }
        for (int i = 0; i < columns / info->block_values; i++)
            (plan.is.sign_bits ? put_indexed_block : put_plain_block)(
                &row, type, rows + (size_t)i * info->block_bytes, i, columns / GROUP);
    }
}

int packing_codebook_words(weight_type type) {
    int codes = RECIPES[type].codes;
    return codes == CODES_LEVELS ? 256 : codebook_of(type).size << (codes == CODES_OCTETS);
}

void packing_write_codebook(weight_type type, uint32_t *out) {
    codebook book = codebook_of(type);
    int codes = RECIPES[type].codes, words = codes == CODES_OCTETS ? 2 : 1;
    for (int i = 0; i < packing_codebook_words(type); i++) {
        if (codes == CODES_LEVELS) {
            out[i] = (uint8_t)LEVELS_IQ4[i % 16] | (uint32_t)(uint8_t)LEVELS_IQ4[i / 16] << 8;
            continue;
        }
        uint32_t entry = book.entries[i / words], magnitudes = 0;
        for (int at = 0; at < 32; at += 8)
            magnitudes |= (uint32_t)(uint8_t)book.levels[entry >> (at + i % words * 4) & 7] << at;
        out[i] = codes == CODES_TERNARY ? entry : magnitudes;
    }
}
