/* Matmuls with quantised weights, for any number of rows: both decoding and prefill.
 *
 * The kernel unpacks 32 inputs' codes for PANELS vectors of outputs into registers, then loops over
 * the rows. So the cost of unpacking is paid once, and each output goes through the same operations
 * however many rows there are.
 *
 * The including set supplies what block_unpacking.h lists, CHAINS (sums in flight for each panel,
 * to cover the multiplier's latency), VECTOR_REGISTER (the assembly constraint for a vi) and these,
 * where a "part" is a partial sum in the form that the machine adds fastest:
 *   part_dot(part, codes, x, quad)           part + 4 codes a lane . x[4 * quad ...]
 *   part_first(codes, x, quad)               the same from zero
 *   part_add(a, b)
 *   part_widen(part)                         a part as 32-bit sums
 *   part_times(part, part_scale(bytes, i))   the same, times each lane's signed byte i
 *   pair_dot(pairs, x)                       each lane's two 16-bit values . x[0], x[1]
 * Where parts have 16 bits, part_dot takes codes from 0 to 63, and signed ones need
 *   signed_part(codes, x, quad)              like part_first
 *   add_in_order(a, b)                       a + b, which the compiler may not regroup
 * A set of four lanes may define MULTIPLIES_OCTETS, to take several rows two at a time with
 *   quads_to_octets(codes)                   two quads, as 8 codes of outputs 0 and 1, then 2 and 3
 *   octet_dot(sums, rows, outputs)           sums[2r + o] + half r of rows . half o of outputs
 *   low_halves(a, b), high_halves(a, b)      that half of a, then that of b */
#pragma once

#include "backends/cpu/kernels/shared/block_unpacking.h"

_Static_assert(CHAINS == 4, "EACH_ROW_STEP leaves at most 3 rows, and a group has up to 4 pieces");

#define EACH_PANEL(p) EACH(p, PANELS)

/* Runs `work` for rows [r, r + step) until all are done, with constant steps: as many rows as
 * give CHAINS independent sums, then the rest by halves. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `r` and `step` */
#define EACH_ROW_STEP(type, r, step, rows, work)                                                   \
    do {                                                                                           \
        int r = 0;                                                                                 \
        const int most = CHAINS / pieces_of(type);                                                 \
        for (const int step = most; (r) + (step) <= (rows); (r) += (step)) (work);                 \
        if (most > 2 && (rows)&2) {                                                                \
            const int step = 2;                                                                    \
            (work), (r) += (step);                                                                 \
        }                                                                                          \
        if (most > 1 && (rows)&1) {                                                                \
            const int step = 1;                                                                    \
            (work);                                                                                \
        }                                                                                          \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- One group of 32 values ---- */

typedef struct {
    vi codes[PANELS][QUADS];
    vi scales[PANELS][2]; /* of each half of the group, in the wide types */
    bool in_octets;
} group_weights;

/* Puts the codes in the form that suits this many rows. */
INLINE void arrange_codes(group_weights *weights, int rows) {
    weights->in_octets = rows > 1;
#ifdef MULTIPLIES_OCTETS
    if (!weights->in_octets) return;
    EACH_PANEL(p)
        EACH(octet, QUADS / 2) quads_to_octets(&weights->codes[p][2 * octet]);
#endif
}

/* Keeps the compiler from hoisting work across groups, which causes spills. It would, because
 * groups share words, and passes share the addresses of every quad of `x`. */
INLINE const input_group *begin_group(const input_group *x) {
    __asm__ volatile("" : "+r"(x) : : "memory");
    return x;
}

INLINE bool hands_over_signs(weight_type type) {
    return PARTS_ARE_16_BIT && traits_of(type).form == SIGNED;
}

/* How many separate sums a group needs: one for each scale, and enough that none overflows. A
 * centred sum need only fit at its end; it may wrap around on the way. */
INLINE int pieces_of(weight_type type) {
    block_traits traits = traits_of(type);
    if (hands_over_signs(type)) return 1;
    int safe = PARTS_ARE_16_BIT ? QUADS / traits.safe_quads : 1;
    return traits.scales > safe ? traits.scales : safe;
}

/* The initial partial sum of one piece, which subtracts the codes' zero point. */
INLINE vi piece_start(weight_type type, const input_group *x, int piece) {
    block_traits traits = traits_of(type);
    vi start = vi_all(x->start[traits.scales ? piece : traits.form != CENTRE_8]);
    if (traits.scales && pieces_of(type) == 1) start = part_add(start, vi_all(x->start[1]));
    return traits.form == SIGNED ? vi_shift(start, traits.scales ? 2 : 3) : start;
}

INLINE bool starts_at_zero(weight_type type) {
    code_form form = traits_of(type).form;
    return form == PLAIN || (form == SIGNED && !SIGNED_RAISE);
}

INLINE vi add_quad(weight_type type, vi part, vi codes, const input_group *x, int piece, int q) {
    if (q % (QUADS / pieces_of(type))) return part_dot(part, codes, x->code, q);
    if (starts_at_zero(type)) return part_first(codes, x->code, q);
    return part_dot(piece_start(type, x, piece), codes, x->code, q);
}

/* A part that starts at quad q, as 32-bit sums. */
INLINE vi close_part(weight_type type, const group_weights *weights, int p, int q, vi part) {
    return traits_of(type).scales ? part_times(part, weights->scales[p][q / 4]) : part_widen(part);
}

#if PARTS_ARE_16_BIT
INLINE void signed_dots(weight_type type, const group_weights *weights, const input_group *x,
                        int rows, vi dots[][PANELS]) {
    int run = traits_of(type).safe_quads;
    EACH(i, QUADS / run)
        EACH(r, rows)
            EACH_PANEL(p) {
                int q = i * run;
                vi part = signed_part(weights->codes[p][q], x[r].code, q);
                if (run == 2)
                    part = part_add(part, signed_part(weights->codes[p][q + 1], x[r].code, q + 1));
                part = close_part(type, weights, p, q, part);
                dots[r][p] = i ? add_in_order(dots[r][p], part) : part;
            }
}
#endif

#ifdef MULTIPLIES_OCTETS
/* dots[0] and dots[1] are those of rows `a` and `b`. */
INLINE void octet_dots(weight_type type, const group_weights *weights, const input_group *a,
                       const input_group *b, vi dots[2][PANELS]) {
    int pieces = pieces_of(type), octets = QUADS / 2 / pieces;
    EACH(piece, pieces) {
        vi start = {0}, sums[PANELS][2];
        if (!starts_at_zero(type))
            start = low_halves(piece_start(type, a, piece), piece_start(type, b, piece));
        EACH(i, octets) {
            int octet = piece * octets + i, at = octet / 2 * 16;
            vi first = vi_load(a->code + at), second = vi_load(b->code + at);
            vi rows = octet % 2 ? high_halves(first, second) : low_halves(first, second);
            EACH_PANEL(p)
                EACH(j, 2)
                    sums[p][j] =
                        octet_dot(i ? sums[p][j] : start, rows, weights->codes[p][2 * octet + j]);
        }
        EACH_PANEL(p)
            EACH(r, 2) {
                vi part =
                    r ? high_halves(sums[p][0], sums[p][1]) : low_halves(sums[p][0], sums[p][1]);
                part = close_part(type, weights, p, 2 * piece * octets, part);
                dots[r][p] = piece ? dots[r][p] + part : part;
            }
    }
}
#endif

/* dots[r] = the group's codes . x[r], times the group's own scale in the wide types. */
INLINE void group_dots(weight_type type, const group_weights *weights, const input_group *x,
                       int rows, vi dots[][PANELS]) {
#if PARTS_ARE_16_BIT
    if (hands_over_signs(type)) {
        signed_dots(type, weights, x, rows, dots);
        return;
    }
#elif defined(MULTIPLIES_OCTETS)
    if (weights->in_octets) { /* a row on its own is paired with itself */
        EACH(pair, (rows + 1) / 2)
            octet_dots(type, weights, &x[2 * pair], &x[2 * pair + (rows > 1)], dots + 2 * pair);
        return;
    }
#endif
    int pieces = pieces_of(type), quads = QUADS / pieces;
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
            vi part = close_part(type, weights, p, chain % pieces * quads, parts[chain][p]);
            vi *dot = &dots[chain / pieces][p];
            *dot = chain % pieces ? *dot + part : part;
        }
}

INLINE void total_rows(weight_type type, const group_weights *weights, bool first,
                       const input_group *x, int rows, vi totals[][PANELS]) {
    vi dots[CHAINS][PANELS];
    group_dots(type, weights, x, rows, dots);
    EACH(r, rows)
        EACH_PANEL(p) totals[r][p] = first ? dots[r][p] : totals[r][p] + dots[r][p];
}

/* Prefetches the share of the cache lines that falls to step `step` of `steps`. */
INLINE void prefetch_share(const uint8_t *from, int bytes, int step, int steps) {
    int lines = (bytes + 63) / 64, first = lines * step / steps;
    EACH(i, lines * (step + 1) / steps - first) __builtin_prefetch(from + (first + i) * 64);
}

/* Unpacks group g while it prefetches `bytes` from `ahead`. Memory is read some 4% faster when the
 * prefetches come evenly and in order, which the empty assembly enforces. */
INLINE void unpack_stored(weight_type type, block_view block, int g, const uint8_t *ahead,
                          int bytes, group_weights *weights) {
    EACH(q, QUADS) {
        prefetch_share(ahead, bytes, q, QUADS);
        EACH_PANEL(p) {
            weights->codes[p][q] = stored_quad(type, view_panel(block, p), g, q);
            __asm__ volatile("" : "+" VECTOR_REGISTER(weights->codes[p][q]));
        }
    }
}

/* ---- Types with float scales for 32 to 128 values: a float sum for each input scale ---- */

/* A block's shape. MLX's kernels get it at run time; for the other types it is constant. */
typedef struct {
    int values, bytes;
    weight_type float_type;
    bool paired; /* takes INPUT_PAIRED; always constant */
} block_shape;

/* `earlier`, unless NULL, has the dots of the first group of a pair. */
INLINE void narrow_rows(weight_type type, const group_weights *weights, const vf scale[PANELS],
                        const vf offset[PANELS], const input_group *x, int rows,
                        vi earlier[][PANELS], vf sums[][PANELS]) {
    block_traits traits = traits_of(type);
    vi dots[CHAINS][PANELS];
    group_dots(type, weights, x, rows, dots);
    EACH(r, rows)
        EACH_PANEL(p) {
            if (earlier) dots[r][p] += earlier[r][p];
            if (traits.form == SIGNED && traits.has_offset)
                dots[r][p] -= vi_shift(part_widen(vi_all(x[r].start[1])), 3);
            vf sum = vf_fma(vf_from_ints(dots[r][p]), scale[p] * x[r].scale, sums[r][p]);
            sums[r][p] = traits.has_offset ? vf_fma(offset[p], vf_all(x[r].scaled_sum), sum) : sum;
        }
}

/* F32 scales are the two words before the codes. */
INLINE vf narrow_float(weight_type float_type, block_view block, int index) {
    if (float_type == TYPE_BF16) return vf_from_bf16(block.halves + index * PASS_HALF_LINE);
    return float_type == TYPE_F16 ? half_field(block, index) : (vf)word_field(block, index - 2);
}

INLINE void narrow_block(weight_type type, block_shape shape, block_view block,
                         const uint8_t *ahead, const input_group *x, int rows, vf sums[][PANELS]) {
    block_traits traits = traits_of(type);
    vf scale[PANELS], offset[PANELS];
    EACH_PANEL(p) {
        scale[p] = narrow_float(shape.float_type, view_panel(block, p), 0);
        offset[p] = narrow_float(shape.float_type, view_panel(block, p), traits.has_offset);
    }
    int groups = shape.paired ? 2 : 1;
    for (int left = shape.values; left > 0; left -= groups * GROUP) {
        vi totals[TILE_ROWS][PANELS];
        EACH(g, groups) {
            const input_group *group = begin_group(x + g * rows);
            group_weights weights;
            int bytes = PASS_OUTPUTS * (4 * traits.dense_bits + (g ? 0 : 2 * traits.halves));
            unpack_stored(type, block, g, ahead, bytes, &weights);
            ahead += bytes;
            arrange_codes(&weights, rows);
            if (g + 1 < groups)
                EACH_ROW_STEP(type, r, step, rows,
                              total_rows(type, &weights, true, group + r, step, totals + r));
            else
                EACH_ROW_STEP(type, r, step, rows,
                              narrow_rows(type, &weights, scale, offset, group + r, step,
                                          g ? totals + r : NULL, sums + r));
        }
        block.words += groups * traits.dense_bits * PASS_LINE;
        x += groups * rows;
    }
}

/* ---- Types with 256 values to a block: integer sums over all of it ---- */

/* The block's mins, four words of them, in the form that mins_dot takes. */
INLINE vi min_word(weight_type type, block_view block, int i) {
    if (type == TYPE_Q2_K) return byte_bits(word_field(block, i), 4, 4, 0);
    /* Of groups (0, 2), (1, 3), (4, 6) and (5, 7). */
    return vi_shift(six_bit_fields(block, 1, i / 2), -8 * (i % 2)) & 0x00FF00FF;
}

/* The dot product of the mins with the sums of their inputs. The row's groups are x[0],
 * x[stride], and so on. */
INLINE vi mins_dot(weight_type type, const vi mins[4], const input_group *x, int stride) {
    vi dot = {0};
    if (type != TYPE_Q2_K) {
        EACH(i, 4) dot += pair_dot(mins[i], x[(i / 2 * 4 + i % 2) * stride].sum_pair);
        return dot;
    }
    EACH(s, 16)
        dot -= part_times(vi_all(x[s / 2 * stride].start[s % 2]), part_scale(mins[s / 4], s % 4));
    return dot >> 5;
}

INLINE void wide_finish(weight_type type, block_view block, int p, const input_group *x, int rows,
                        vi totals[][PANELS], vf sums[][PANELS]) {
    bool has_offset = traits_of(type).has_offset;
    vf scale = wide_scale(type, block), offset = -half_field(block, has_offset);
    vi mins[4];
    EACH(i, 4) mins[i] = min_word(type, block, i);
    for (int r = 0; r < rows; r++) {
        vf value = vf_from_ints(totals[r][p]);
        if (has_offset)
            value = vf_fma(scale, value, offset * vf_from_ints(mins_dot(type, mins, x + r, rows)));
        else
            value *= scale;
        sums[r][p] = vf_fma(value, vf_all(x[r].scale), sums[r][p]);
    }
}

INLINE void wide_group(weight_type type, block_view block, const block_notes notes[PANELS], int g,
                       bool first, const uint8_t *ahead, int bytes, const input_group *x, int rows,
                       vi totals[][PANELS]) {
    x = begin_group(x + g * rows);
    group_weights weights;
    if (codebook_of(type).entries) {
        prefetch_share(ahead, bytes, 0, 1);
        EACH_PANEL(p)
            codebook_group(type, notes[p].index_pairs[g], notes[p].signs[g], weights.codes[p]);
    } else {
        unpack_stored(type, block, g, ahead, bytes, &weights);
    }
    EACH_PANEL(p) group_scales(type, &notes[p], g, weights.scales[p]);
    arrange_codes(&weights, rows);
    EACH_ROW_STEP(type, r, step, rows, total_rows(type, &weights, first, x + r, step, totals + r));
}

INLINE void wide_block(weight_type type, block_shape shape, block_view block, const uint8_t *ahead,
                       const input_group *x, int rows, vf sums[][PANELS]) {
    int share = PASS_OUTPUTS * shape.bytes / (WIDE / GROUP);
    vi totals[TILE_ROWS][PANELS];
    block_notes notes[PANELS];
    EACH_PANEL(p) take_notes(type, view_panel(block, p), &notes[p]);
    /* Eight copies of a long group would overflow the processor's cache of decoded instructions. */
    if (codebook_of(type).entries || (hands_over_signs(type) && rows > 1)) {
        for (int r = 0; r < rows; r++)
            EACH_PANEL(p) totals[r][p] = (vi){0};
        KEEP_ROLLED for (int g = 0; g < WIDE / GROUP; g++)
            wide_group(type, block, notes, g, false, ahead + g * share, share, x, rows, totals);
    } else {
        EACH(g, WIDE / GROUP)
            wide_group(type, block, notes, g, g == 0, ahead + g * share, share, x, rows, totals);
    }
    EACH_PANEL(p) wide_finish(type, view_panel(block, p), p, x, rows, totals, sums);
}

/* ---- A strip ---- */

INLINE void block_strip(weight_type type, block_shape shape, const strip_job *job, int rows) {
    vf sums[PASSES][TILE_ROWS][PANELS];
    for (int pass = 0; pass < PASSES; pass++)
        for (int r = 0; r < rows; r++)
            EACH_PANEL(p) {
                const float *earlier = job->out + r * job->out_stride + pass * PASS_OUTPUTS;
                sums[pass][r][p] = job->resume ? vf_load(earlier + p * LANES) : (vf){0};
            }

    int head = traits_of(type).halves * FLOAT_BYTES(shape.float_type) * PASS_OUTPUTS;
    const uint8_t *block = job->strip;
    const input_group *x = job->input;
    for (int left = job->columns; left > 0; left -= shape.values) {
        for (int pass = 0; pass < PASSES; pass++) {
            const uint8_t *plane = block + pass * job->plane_stride, *ahead = plane + job->ahead;
            block_view view = {plane, plane + head};
            if (traits_of(type).scales)
                wide_block(type, shape, view, ahead, x, rows, sums[pass]);
            else
                narrow_block(type, shape, view, ahead, x, rows, sums[pass]);
        }
        block += PASS_OUTPUTS * shape.bytes;
        x += shape.values / GROUP * rows;
    }

    for (int r = 0; r < rows; r++)
        EACH(pass, PASSES)
            memcpy(job->out + r * job->out_stride + pass * PASS_OUTPUTS, sums[pass][r],
                   sizeof sums[0][0]);
}

/* One row is the common case, and with a constant count its sums stay in registers. */
INLINE void block_product(weight_type type, block_shape shape, const strip_job *job) {
    if (job->rows == 1)
        block_strip(type, shape, job, 1);
    else if (job->rows > 1)
        block_strip(type, shape, job, job->rows);
}

#define GGUF_KERNEL(name, values, bytes)                                                           \
    static void product_##name(const strip_job *job) {                                             \
        block_product(TYPE_##name, (block_shape){values, bytes, TYPE_F16}, job);                   \
    }

EACH_GGUF_BLOCK_TYPE(GGUF_KERNEL)

#define MLX_KERNEL(bits)                                                                           \
    __attribute__((noinline)) static void mlx_product_##bits(const type_info *info,                \
                                                             const strip_job *job) {               \
        block_shape paired = {info->block_values, info->block_bytes, info->mlx_scale_type, true};  \
        block_shape narrow = {(bits) < 8 ? GROUP : paired.values, paired.bytes,                    \
                              paired.float_type};                                                  \
        if ((bits) < 8 && info->block_values > GROUP)                                              \
            block_product(TYPE_MLX##bits##_32_F16, paired, job);                                   \
        else                                                                                       \
            block_product(TYPE_MLX##bits##_32_F16, narrow, job);                                   \
    }
#define MLX_ENTRY(name, bits, ...)                                                                 \
    static void product_##name(const strip_job *job) {                                             \
        mlx_product_##bits(&TYPE_INFO[TYPE_##name], job);                                          \
    }

MLX_KERNEL(2)
MLX_KERNEL(3)
MLX_KERNEL(4)
MLX_KERNEL(5)
MLX_KERNEL(6)
MLX_KERNEL(8)
EACH_MLX_TYPE(MLX_ENTRY)
