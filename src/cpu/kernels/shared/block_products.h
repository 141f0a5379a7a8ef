/* Products with quantised weights, for any number of rows.
 *
 * The kernel unpacks 32 inputs' codes for PANELS vectors of outputs into registers, then runs
 * down the rows. Unpacking is paid once for all rows, and each output meets the same operations
 * whatever their number.
 *
 * The including set supplies PANELS, CHAINS (sums in flight for each panel, to cover the
 * multiplier's latency) and these, where a "part" is a partial sum in the form that the machine
 * adds fastest: part_dot(part, codes, x, quad)   part + 4 codes (0 to 63) a lane . x[4 * quad ...]
 *   part_first(codes, x, quad)       the same from zero
 *   part_widen(part)                 a part as 32-bit sums
 *   part_times(part, part_scale(bytes, i))   the same, times each lane's signed byte i
 *   pair_dot(pairs, x)               each lane's two 16-bit values . x[0], x[1]
 *   signed_start(group), signed_dot(sum, codes, x, quad)   32-bit sums for full signed bytes */
#pragma once

#include "cpu/kernels/shared/vector.h"

enum { QUADS = GROUP / 4, PASS_OUTPUTS = PANELS * LANES, PASSES = STRIP / PASS_OUTPUTS };

#define EACH_PANEL(p) EACH(p, PANELS)

/* Runs `work` for rows [r, r + step) until all are done, with constant steps: as many rows as
 * give CHAINS independent sums, then the rest by halves. */
#define EACH_ROW_STEP(type, r, step, rows, work)                                                   \
    do {                                                                                           \
        int r = 0;                                                                                 \
        const int most = CHAINS / pieces_of(type);                                                 \
        for (const int step = most; (r) + (step) <= (rows); (r) += (step)) (work);                 \
        if ((rows) & (most - 1))                                                                   \
            EACH(halving, most / 2) {                                                              \
                const int step = most >> (halving + 1);                                            \
                if ((rows) & (step)) (work), (r) += (step);                                        \
            }                                                                                      \
    } while (0)

/* One block of a strip, seen from the first output of a pass. */
typedef struct {
    const uint8_t *halves, *words;
} block_view;

INLINE bool has_offset(weight_type type) {
    return type == TYPE_Q4_1 || type == TYPE_Q5_1 || type == TYPE_Q4_K || type == TYPE_Q5_K;
}

INLINE block_view view_block(weight_type type, const uint8_t *block, int pass) {
    return (block_view){block + pass * PASS_OUTPUTS * 2,
                        block + (has_offset(type) ? 2 : 1) * HALF_LINE + pass * PASS_OUTPUTS * 4};
}

INLINE vf half_field(block_view block, int panel, int index) {
    return vf_from_f16(block.halves + index * HALF_LINE + panel * LANES * 2);
}

INLINE vi word_field(block_view block, int panel, int index) {
    return vi_load(block.words + index * LINE + panel * LANES * 4);
}

/* `count` bits of each byte, moved from bit `from` to bit `to`. */
INLINE vi byte_bits(vi word, int from, int count, int to) {
    return vi_shift(word, to - from) & (((1 << count) - 1) << to) * 0x01010101;
}

/* The codes that meet inputs [4q, 4q + 4) of the block's group g; format/blocks.c has the layouts.
 */
INLINE vi codes_at(weight_type type, block_view block, int p, int g, int q) {
    switch (type) {
    case TYPE_Q4_0:
    case TYPE_Q4_1: return byte_bits(word_field(block, p, q % 4), q / 4 * 4, 4, 0);
    case TYPE_Q5_0:
    case TYPE_Q5_1:
        return byte_bits(word_field(block, p, 1 + q % 4), q / 4 * 4, 4, 0) |
               byte_bits(word_field(block, p, 0), q, 1, 4);
    case TYPE_Q4_K: return byte_bits(word_field(block, p, 3 + g / 2 * 8 + q), g % 2 * 4, 4, 0);
    case TYPE_Q5_K:
        return byte_bits(word_field(block, p, 11 + g / 2 * 8 + q), g % 2 * 4, 4, 0) |
               byte_bits(word_field(block, p, 3 + q), g, 1, 4);
    case TYPE_Q6_K:
        return byte_bits(word_field(block, p, g / 4 * 16 + g % 2 * 8 + q), g % 4 / 2 * 4, 4, 0) |
               byte_bits(word_field(block, p, 32 + g / 4 * 8 + q), g % 4 * 2, 2, 4);
    default: return word_field(block, p, q);
    }
}

/* Q4_K and Q5_K: the scales (kind 0) or mins (kind 1) of groups 4h to 4h + 3, a byte each. */
INLINE vi six_bit_fields(block_view block, int p, int kind, int h) {
    vi own = word_field(block, p, kind);
    if (h == 0) return byte_bits(own, 0, 6, 0);
    return byte_bits(word_field(block, p, 2), 4 * kind, 4, 0) | byte_bits(own, 6, 2, 4);
}

/* One group's weights, unpacked. */
typedef struct {
    vi codes[PANELS][QUADS];
    vi scales[PANELS][2]; /* of each half of the group, in the wide types */
} group_weights;

INLINE void unpack_group(weight_type type, block_view block, int g, group_weights *out) {
    /* Groups share words. Loading them again is cheaper than the spills that keeping them takes. */
    __asm__ volatile("" ::: "memory");
    EACH_PANEL(p) {
        EACH(q, QUADS) out->codes[p][q] = codes_at(type, block, p, g, q);
        if (type == TYPE_Q6_K)
            EACH(h, 2)
                out->scales[p][h] = part_scale(word_field(block, p, 48 + g / 2), g % 2 * 2 + h);
        else if (type == TYPE_Q4_K || type == TYPE_Q5_K)
            EACH(h, 2) out->scales[p][h] = part_scale(six_bit_fields(block, p, 0, g / 4), g % 4);
    }
}

/* How many pieces a group is summed in. Q6_K has a scale for each half; 32 uncentred 5-bit
 * products can overflow a 16-bit part. A centred sum fits, whatever it passes on the way. */
INLINE int pieces_of(weight_type type) {
    return type == TYPE_Q6_K || (PARTS_ARE_16_BIT && (type == TYPE_Q5_K || type == TYPE_Q5_1)) ? 2
                                                                                               : 1;
}

INLINE vi add_quad(weight_type type, vi part, vi codes, const input_group *x, int piece, int q) {
    bool first = q % (QUADS / pieces_of(type)) == 0;
    if (type == TYPE_Q8_0) return signed_dot(first ? signed_start(x) : part, codes, x->code, q);
    if (!first) return part_dot(part, codes, x->code, q);
    if (has_offset(type)) return part_first(codes, x->code, q);
    return part_dot(vi_all(x->start[type == TYPE_Q5_0 ? 1 : piece]), codes, x->code, q);
}

/* dots[r] = the group's codes . x[r], times the group's own scale in the wide types. */
INLINE void group_dots(weight_type type, const group_weights *weights, const input_group *x,
                       int rows, vi dots[][PANELS]) {
    int pieces = pieces_of(type), quads = QUADS / pieces;
    bool scaled = type == TYPE_Q4_K || type == TYPE_Q5_K || type == TYPE_Q6_K;
    vi parts[CHAINS][PANELS] = {{{0}}};
    EACH(i, quads)
        EACH(chain, rows * pieces)
            EACH_PANEL(p) {
                int piece = chain % pieces, q = piece * quads + i;
                parts[chain][p] = add_quad(type, parts[chain][p], weights->codes[p][q],
                                           &x[chain / pieces], piece, q);
            }
    EACH(chain, rows * pieces)
        EACH_PANEL(p) {
            vi part = parts[chain][p], *dot = &dots[chain / pieces][p];
            if (type != TYPE_Q8_0)
                part = scaled ? part_times(part, weights->scales[p][chain % pieces])
                              : part_widen(part);
            *dot = chain % pieces ? *dot + part : part;
        }
}

/* Spreads the prefetches for `bytes` of weights evenly over `steps` calls. */
INLINE void prefetch_share(const uint8_t *from, int bytes, int steps, int step) {
    int share = bytes / steps;
    EACH(line, (share + 63) / 64) __builtin_prefetch(from + step * share + line * 64);
}

/* ---- Types with 32 values to a block ---- */

INLINE void narrow_rows(weight_type type, const group_weights *weights, const vf scale[PANELS],
                        const vf offset[PANELS], const input_group *x, int rows,
                        vf sums[][PANELS]) {
    vi dots[CHAINS][PANELS];
    group_dots(type, weights, x, rows, dots);
    EACH(r, rows)
        EACH_PANEL(p) {
            vf sum = vf_fma(vf_from_ints(dots[r][p]), scale[p] * x[r].scale, sums[r][p]);
            sums[r][p] = has_offset(type) ? vf_fma(offset[p], vf_all(x[r].scaled_sum), sum) : sum;
        }
}

INLINE void narrow_block(weight_type type, block_view block, const input_group *x, int rows,
                         vf sums[][PANELS]) {
    group_weights weights;
    unpack_group(type, block, 0, &weights);
    vf scale[PANELS], offset[PANELS];
    EACH_PANEL(p) {
        scale[p] = half_field(block, p, 0);
        offset[p] = half_field(block, p, has_offset(type));
    }
    EACH_ROW_STEP(type, r, step, rows,
                  narrow_rows(type, &weights, scale, offset, x + r, step, sums + r));
}

/* ---- Types with 256 values to a block: integer sums over all of it ---- */

INLINE void wide_rows(weight_type type, const group_weights *weights, bool first,
                      const input_group *x, int rows, vi totals[][PANELS]) {
    vi dots[CHAINS][PANELS];
    group_dots(type, weights, x, rows, dots);
    EACH(r, rows)
        EACH_PANEL(p) totals[r][p] = first ? dots[r][p] : totals[r][p] + dots[r][p];
}

INLINE void wide_finish(weight_type type, block_view block, int p, const input_group *x, int rows,
                        vi totals[][PANELS], vf sums[][PANELS]) {
    vf scale = half_field(block, p, 0), offset = -half_field(block, p, has_offset(type));
    vi mins[4]; /* of groups (0, 2), (1, 3), (4, 6) and (5, 7) */
    EACH(i, 4) mins[i] = vi_shift(six_bit_fields(block, p, 1, i / 2), -8 * (i % 2)) & 0x00FF00FF;
    for (int r = 0; r < rows; r++) {
        vf value = vf_from_ints(totals[r][p]);
        if (has_offset(type)) {
            vi offsets = {0};
            EACH(i, 4) offsets += pair_dot(mins[i], x[(i / 2 * 4 + i % 2) * rows + r].sum_pair);
            value = vf_fma(scale, value, offset * vf_from_ints(offsets));
        } else {
            value *= scale;
        }
        sums[r][p] = vf_fma(value, vf_all(x[r].scale), sums[r][p]);
    }
}

INLINE void wide_block(weight_type type, block_view block, const uint8_t *ahead, int ahead_bytes,
                       const input_group *x, int rows, vf sums[][PANELS]) {
    vi totals[TILE_ROWS][PANELS];
    EACH(g, WIDE / GROUP) {
        prefetch_share(ahead, ahead_bytes, WIDE / GROUP, g);
        group_weights weights;
        unpack_group(type, block, g, &weights);
        const input_group *group = x + g * rows;
        EACH_ROW_STEP(type, r, step, rows,
                      wide_rows(type, &weights, g == 0, group + r, step, totals + r));
    }
    EACH_PANEL(p) wide_finish(type, block, p, x, rows, totals, sums);
}

INLINE void block_strip(weight_type type, int values, int bytes, const strip_job *job, int rows) {
    vf sums[PASSES][TILE_ROWS][PANELS];
    for (int pass = 0; pass < PASSES; pass++)
        for (int r = 0; r < rows; r++)
            EACH_PANEL(p) sums[pass][r][p] = (vf){0};

    const uint8_t *block = job->strip;
    const input_group *x = job->input;
    for (int left = job->columns / values; left > 0; left--) {
        for (int pass = 0; pass < PASSES; pass++) {
            block_view view = view_block(type, block, pass);
            const uint8_t *ahead = block + job->ahead + pass * PASS_OUTPUTS * bytes;
            if (values == WIDE) {
                wide_block(type, view, ahead, PASS_OUTPUTS * bytes, x, rows, sums[pass]);
            } else {
                prefetch_share(ahead, PASS_OUTPUTS * bytes, 1, 0);
                narrow_block(type, view, x, rows, sums[pass]);
            }
        }
        block += STRIP * bytes;
        x += values / GROUP * rows;
    }

    for (int r = 0; r < rows; r++)
        EACH(pass, PASSES)
            memcpy(job->out + r * job->out_stride + pass * PASS_OUTPUTS, sums[pass][r],
                   sizeof sums[0][0]);
}

/* One row is the common case, and with a constant count its sums stay in registers. */
#define BLOCK_KERNEL(type, values, bytes)                                                          \
    static void product_##type(const strip_job *job) {                                             \
        if (job->rows == 1)                                                                        \
            block_strip(TYPE_##type, values, bytes, job, 1);                                       \
        else if (job->rows > 1)                                                                    \
            block_strip(TYPE_##type, values, bytes, job, job->rows);                               \
    }

BLOCK_KERNEL(Q8_0, GROUP, 34)
BLOCK_KERNEL(Q4_0, GROUP, 18)
BLOCK_KERNEL(Q4_1, GROUP, 20)
BLOCK_KERNEL(Q5_0, GROUP, 22)
BLOCK_KERNEL(Q5_1, GROUP, 24)
BLOCK_KERNEL(Q4_K, WIDE, 144)
BLOCK_KERNEL(Q5_K, WIDE, 176)
BLOCK_KERNEL(Q6_K, WIDE, 210)

/* These types run on the scalar product. */
#define BORROWED_KERNEL(name, ...)                                                                 \
    static void product_##name(const strip_job *job) { KERNELS_SCALAR.product[TYPE_##name](job); }

BORROWED_KERNEL(Q2_K, 0)
BORROWED_KERNEL(Q3_K, 0)
BORROWED_KERNEL(IQ4_NL, 0)
BORROWED_KERNEL(IQ4_XS, 0)
BORROWED_KERNEL(IQ3_S, 0)
BORROWED_KERNEL(IQ3_XXS, 0)
BORROWED_KERNEL(IQ2_S, 0)
BORROWED_KERNEL(IQ2_XS, 0)
BORROWED_KERNEL(IQ2_XXS, 0)
BORROWED_KERNEL(IQ1_S, 0)
BORROWED_KERNEL(IQ1_M, 0)
EACH_MLX_TYPE(BORROWED_KERNEL)
