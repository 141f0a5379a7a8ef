#include "quant/quantize.h"

#include "base/error.h"
#include "base/numbers.h"
#include "quant/half.h"
#include "quant/scale_search.h"

#include <math.h>

/* Values encoded at a time: one K block, or eight of the small ones. */
enum { SPAN = MAX_BLOCK_VALUES };

/* Starting points for the scale search. Each list was built greedily from a fine grid, by adding
 * the point that cut the error most on a matrix of SmolLM2. Each point costs a pass over the
 * values, and one more would gain under 0.5%. */
static const scale_search_guess CENTRED_4[] = {{0.2F}, {-0.3F}, {0.6F}, {-0.9F}, {0}, {0.9F}};
static const scale_search_guess CENTRED_5[] = {{0.1F}, {-0.9F}, {0.5F}, {-0.2F}, {-2}, {-1.2F}};
static const scale_search_guess CENTRED_FINE[] = {{0}, {-1}, {-2}, {-3}, {-4}, {-5}, {0.4F}};
static const scale_search_guess OFFSET_4[] = {{0.125F, 0.125F},  {-0.125F, 0.5F}, {0.375F, -0.125F},
                                              {0.125F, -0.875F}, {0, 0.25F},      {0.375F, 0.125F},
                                              {0.5F, -0.25F},    {0.25F, -1.125F}};
static const scale_search_guess OFFSET_5[] = {
    {0.125F, 0.125F}, {0.125F, -0.875F}, {0.375F, -0.125F}, {-0.125F, 0.375F},
    {-0.875F, -1},    {0.25F, -1.125F},  {-1.125F, 0.25F},  {-0.25F, -0.125F}};

#define GUESSES(list) COUNT_OF(list), list

static const scale_search_grid GRIDS[TYPE_COUNT] = {
    /* Codes stop at -127, as in other writers' files: integer kernels may negate them. */
    [TYPE_Q8_0] = {32, -127, 127, GUESSES(CENTRED_FINE)},
    [TYPE_Q4_0] = {32, -8, 7, GUESSES(CENTRED_4)},
    [TYPE_Q4_1] = {32, 0, 15, GUESSES(OFFSET_4)},
    [TYPE_Q5_0] = {32, -16, 15, GUESSES(CENTRED_5)},
    [TYPE_Q5_1] = {32, 0, 31, GUESSES(OFFSET_5)},
    [TYPE_Q4_K] = {32, 0, 15, GUESSES(OFFSET_4)},
    [TYPE_Q5_K] = {32, 0, 31, GUESSES(OFFSET_5)},
    [TYPE_Q6_K] = {16, -32, 31, GUESSES(CENTRED_FINE)},
};

static float within(float value, float low, float high) {
    return value < low ? low : value > high ? high : value;
}

/* Stores the nearest finite F16, and returns its value. */
static float put_f16(uint8_t *place, float value) {
    uint16_t half = f16_from_float(within(value, -65504, 65504));
    place[0] = (uint8_t)half;
    place[1] = (uint8_t)(half >> 8);
    return float_from_f16(half);
}

/* ---- Blocks of 32 ---- */

static void pack_small(const scale_search_grid *grid, const int8_t *restrict codes,
                       uint8_t *restrict out) {
    int low = grid->low, range = grid->high - low;
    if (range > 31) {
        memcpy(out, codes, 32);
        return;
    }
    if (range == 31) {
        memset(out, 0, 4);
        for (int i = 0; i < 32; i++) out[i / 8] |= (uint8_t)((codes[i] - low) >> 4 << i % 8);
        out += 4;
    }
    for (int i = 0; i < 16; i++)
        out[i] = (uint8_t)(((codes[i] - low) & 15) | (codes[i + 16] - low) << 4);
}

/* Encodes SCALE_SEARCH_LANES blocks. */
static void encode_small(weight_type type, const float *values, uint8_t *out) {
    const scale_search_grid *grid = &GRIDS[type];
    int bytes = TYPE_INFO[type].block_bytes, has_offset = grid->low == 0;
    scale_search_groups groups;
    int8_t codes[32 * SCALE_SEARCH_LANES];
    scale_search_load(grid, values, &groups);
    scale_fit line = scale_search(&groups);
    for (int g = 0; g < SCALE_SEARCH_LANES; g++) {
        line.scale[g] = put_f16(out + g * bytes, line.scale[g]);
        if (has_offset) line.offset[g] = put_f16(out + g * bytes + 2, line.offset[g]);
    }
    scale_search_codes(&groups, &line, codes);
    for (int g = 0; g < SCALE_SEARCH_LANES; g++)
        pack_small(grid, codes + 32 * g, out + g * bytes + (has_offset ? 4 : 2));
}

/* ---- K blocks, whose groups' scales and offsets are small multiples of two shared units ---- */

static float furthest(lanes values, float so_far) {
    for (int g = 0; g < SCALE_SEARCH_LANES; g++)
        so_far = fabsf(values[g]) > fabsf(so_far) ? values[g] : so_far;
    return so_far;
}

/* Fits a block whose multipliers run from `low` to `high`, and stores its one or two units. */
static void fit_block(const scale_search_grid *grid, const float *values, int low, int high,
                      uint8_t *units, open_block *out) {
    enum { MAX_SETS = SPAN / 16 / SCALE_SEARCH_LANES };
    int set_values = SCALE_SEARCH_LANES * grid->group_values, sets = SPAN / set_values;
    scale_search_groups groups[MAX_SETS];
    scale_fit ideal[MAX_SETS];
    float scale = 0, offset = 0, reach = (float)(low < 0 ? low : high);
    for (int set = 0; set < sets; set++) {
        scale_search_load(grid, values + set * set_values, &groups[set]);
        ideal[set] = scale_search(&groups[set]);
        scale = furthest(ideal[set].scale, scale);
        offset = furthest(ideal[set].offset, offset);
    }
    scale = put_f16(units, scale / reach);
    if (grid->low == 0) offset = -put_f16(units + 2, -offset / reach);
    for (int set = 0; set < sets; set++) {
        scale_fit times = scale_search_round(&groups[set], &ideal[set], scale, offset, low, high);
        scale_fit line = {times.scale * scale, times.offset * offset};
        scale_search_codes(&groups[set], &line, out->code + set * set_values);
        for (int g = 0; g < SCALE_SEARCH_LANES; g++) {
            out->group_scale[set * SCALE_SEARCH_LANES + g] = (int8_t)times.scale[g];
            out->group_offset[set * SCALE_SEARCH_LANES + g] = (int8_t)times.offset[g];
        }
    }
}

/* Q4_K and Q5_K; blocks.c describes the layout. */
static void encode_k(weight_type type, const float *values, uint8_t *restrict out) {
    open_block block = {0};
    fit_block(&GRIDS[type], values, 0, 63, out, &block);
    const int8_t *scale = block.group_scale, *offset = block.group_offset, *codes = block.code;
    for (int g = 0; g < 4; g++) {
        out[4 + g] = (uint8_t)(scale[g] | scale[g + 4] >> 4 << 6);
        out[8 + g] = (uint8_t)(offset[g] | offset[g + 4] >> 4 << 6);
        out[12 + g] = (uint8_t)((scale[g + 4] & 15) | offset[g + 4] << 4);
    }
    out += 16;
    if (type == TYPE_Q5_K) {
        memset(out, 0, 32);
        for (int g = 0; g < 8; g++)
            for (int i = 0; i < 32; i++) out[i] |= (uint8_t)(codes[32 * g + i] >> 4 << g);
        out += 32;
    }
    for (int pair = 0; pair < 4; pair++)
        for (int i = 0; i < 32; i++)
            out[32 * pair + i] =
                (uint8_t)((codes[64 * pair + i] & 15) | codes[64 * pair + 32 + i] << 4);
}

static void pack_q6_half(const int8_t *restrict codes, uint8_t *restrict nibbles,
                         uint8_t *restrict pairs) {
    for (int i = 0; i < 32; i++) {
        int a = codes[i] + 32, b = codes[i + 32] + 32;
        int c = codes[i + 64] + 32, d = codes[i + 96] + 32;
        nibbles[i] = (uint8_t)((a & 15) | c << 4);
        nibbles[i + 32] = (uint8_t)((b & 15) | d << 4);
        pairs[i] = (uint8_t)(a >> 4 | b >> 4 << 2 | c >> 4 << 4 | d >> 4 << 6);
    }
}

static void encode_q6_k(const float *values, uint8_t *out) {
    open_block block = {0};
    fit_block(&GRIDS[TYPE_Q6_K], values, -128, 127, out + 208, &block);
    for (int half = 0; half < 2; half++)
        pack_q6_half(block.code + 128 * half, out + 64 * half, out + 128 + 32 * half);
    memcpy(out + 192, block.group_scale, 16);
}

/* Zeroes NaN and infinities, and caps the rest at 2^28, which no type can reach, so that the
 * search's sums stay finite. True if every value was finite. */
static bool make_safe(float *values) {
    enum { MAGNITUDE = 0x7FFFFFFF, NOT_FINITE = 0x7F800000, CAP = 0x4D800000 };
    int32_t bits[SPAN], bad = 0;
    memcpy(bits, values, sizeof bits);
    for (int i = 0; i < SPAN; i++) {
        int32_t size = bits[i] & MAGNITUDE, lost = -(size >= NOT_FINITE);
        bits[i] = ((bits[i] & ~MAGNITUDE) | MIN(size, CAP)) & ~lost;
        bad |= lost;
    }
    memcpy(values, bits, sizeof bits);
    return !bad;
}

bool quantize_blocks(weight_type type, const float *values, size_t count, void *blocks) {
    INVARIANT(GRIDS[type].guess_count > 0);
    bool finite = true;
    for (size_t done = 0; done < count; done += SPAN) {
        size_t part = MIN(count - done, SPAN);
        float span[SPAN] = {0};
        uint8_t bytes[2 * SPAN];
        memcpy(span, values + done, part * sizeof *span);
        finite &= make_safe(span);
        if (type == TYPE_Q6_K)
            encode_q6_k(span, bytes);
        else if (TYPE_INFO[type].block_values == SPAN)
            encode_k(type, span, bytes);
        else
            for (size_t at = 0; at < part; at += 32 * SCALE_SEARCH_LANES)
                encode_small(type, span + at, bytes + type_bytes(type, at));
        memcpy((uint8_t *)blocks + type_bytes(type, done), bytes, type_bytes(type, part));
    }
    return finite;
}
