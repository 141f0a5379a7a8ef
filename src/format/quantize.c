#include "format/quantize.h"

#include "base/error.h"
#include "base/numbers.h"
#include "format/fit.h"
#include "format/half.h"

#include <math.h>

/* Values fitted at once: one K block, or eight of the small ones. */
enum { SPAN = MAX_BLOCK_VALUES };

static const fit_grid GRIDS[TYPE_COUNT] = {
    /* Codes stop at -127, as in other writers' files: integer kernels may negate them. */
    [TYPE_Q8_0] = {32, -127, 127, 6, -3.0F, 0.6F}, [TYPE_Q4_0] = {32, -8, 7, 10, -1.2F, 0.25F},
    [TYPE_Q4_1] = {32, 0, 15, 10, -1.0F, 0.3F},    [TYPE_Q5_0] = {32, -16, 15, 10, -1.6F, 0.3F},
    [TYPE_Q5_1] = {32, 0, 31, 10, -1.8F, 0.4F},    [TYPE_Q4_K] = {32, 0, 15, 10, -1.0F, 0.3F},
    [TYPE_Q5_K] = {32, 0, 31, 10, -1.8F, 0.4F},    [TYPE_Q6_K] = {16, -32, 31, 14, -4.5F, 0.4F},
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

static void pack_small(const fit_grid *grid, const int8_t *restrict codes, uint8_t *restrict out) {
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

static void encode_small(weight_type type, const float *values, uint8_t *out) {
    const fit_grid *grid = &GRIDS[type];
    int bytes = TYPE_INFO[type].block_bytes, has_offset = grid->low == 0;
    fit_groups groups;
    fit line;
    int8_t codes[SPAN];
    fit_load(grid, values, &groups);
    fit_search(&groups, &line);
    for (int g = 0; g < FIT_LANES; g++) {
        line.scale[g] = put_f16(out + g * bytes, line.scale[g]);
        if (has_offset) line.offset[g] = put_f16(out + g * bytes + 2, line.offset[g]);
    }
    fit_codes(&groups, &line, codes);
    for (int g = 0; g < FIT_LANES; g++)
        pack_small(grid, codes + 32 * g, out + g * bytes + (has_offset ? 4 : 2));
}

/* ---- K blocks, whose groups' scales and offsets are small multiples of two shared units ---- */

typedef struct {
    float scale_unit, offset_unit;
    int low, high; /* the range of a multiple */
    int scale[FIT_LANES], offset[FIT_LANES];
} multiples;

static float furthest(const float *values, float so_far) {
    for (int g = 0; g < FIT_LANES; g++)
        if (fabsf(values[g]) > fabsf(so_far)) so_far = values[g];
    return so_far;
}

/* The multiple of `unit` below `value`, or the one above it. */
static int multiple(const multiples *range, float value, float unit, int above) {
    float steps = unit != 0 ? value / unit + (float)above : 0;
    return (int)(within(steps, (float)range->low, (float)range->high) + 128) - 128;
}

/* Rounds each group's scale and offset down or up, whichever loses least, and gives its codes. */
static void round_to_units(const fit_groups *groups, const fit *ideal, multiples *out,
                           int8_t *codes) {
    fit best, line;
    for (int way = 0; way < (groups->grid->low == 0 ? 4 : 2); way++) {
        int scale[FIT_LANES], offset[FIT_LANES];
        for (int g = 0; g < FIT_LANES; g++) {
            scale[g] = multiple(out, ideal->scale[g], out->scale_unit, way % 2);
            offset[g] = multiple(out, ideal->offset[g], out->offset_unit, way / 2);
            line.scale[g] = out->scale_unit * (float)scale[g];
            line.offset[g] = out->offset_unit * (float)offset[g];
        }
        fit_measure(groups, &line);
        for (int g = 0; g < FIT_LANES; g++) {
            if (way > 0 && line.error[g] >= best.error[g]) continue;
            best.scale[g] = line.scale[g];
            best.offset[g] = line.offset[g];
            best.error[g] = line.error[g];
            out->scale[g] = scale[g];
            out->offset[g] = offset[g];
        }
    }
    fit_codes(groups, &best, codes);
}

/* Q4_K and Q5_K; blocks.c describes the layout. */
static void encode_k(weight_type type, const float *values, uint8_t *restrict out) {
    fit_groups groups;
    fit ideal;
    int8_t codes[SPAN];
    fit_load(&GRIDS[type], values, &groups);
    fit_search(&groups, &ideal);
    multiples m = {put_f16(out, furthest(ideal.scale, 0) / 63),
                   -put_f16(out + 2, -furthest(ideal.offset, 0) / 63), 0, 63};
    round_to_units(&groups, &ideal, &m, codes);
    for (int g = 0; g < 4; g++) {
        out[4 + g] = (uint8_t)(m.scale[g] | m.scale[g + 4] >> 4 << 6);
        out[8 + g] = (uint8_t)(m.offset[g] | m.offset[g + 4] >> 4 << 6);
        out[12 + g] = (uint8_t)((m.scale[g + 4] & 15) | m.offset[g + 4] << 4);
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
    fit_groups groups[2];
    fit ideal[2];
    float widest = 0;
    for (int half = 0; half < 2; half++) {
        fit_load(&GRIDS[TYPE_Q6_K], values + 128 * half, &groups[half]);
        fit_search(&groups[half], &ideal[half]);
        widest = furthest(ideal[half].scale, widest);
    }
    multiples m = {put_f16(out + 208, widest / -128), 0, -128, 127};
    for (int half = 0; half < 2; half++) {
        int8_t codes[128];
        round_to_units(&groups[half], &ideal[half], &m, codes);
        pack_q6_half(codes, out + 64 * half, out + 128 + 32 * half);
        for (int g = 0; g < FIT_LANES; g++) out[192 + 8 * half + g] = (uint8_t)m.scale[g];
    }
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
    INVARIANT(GRIDS[type].trials > 0);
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
            encode_small(type, span, bytes);
        memcpy((uint8_t *)blocks + type_bytes(type, done), bytes, type_bytes(type, part));
    }
    return finite;
}
