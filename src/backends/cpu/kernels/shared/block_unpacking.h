/* Unpacks a strip's words into codes and scales, a byte each. Only this differs between types.
 * layout.h and quant/blocks.c have the layouts.
 *
 * The including set supplies PANELS, SIGNED_RAISE (what its multiply needs added to signed codes),
 *   pick_bytes(table, indices)          each byte, 0 to 15, looked up in a table of 16
 *   look_up_pairs(book, pairs, out)     the entries for each lane's low 16 bits, and its high 16;
 *                                       bits that its pick_bytes ignores may hold anything */
#pragma once

#include "backends/cpu/kernels/shared/block_traits.h"
#include "backends/cpu/kernels/shared/vector.h"

/* A pass covers one plane of a strip. */
enum { PASS_OUTPUTS = PANELS * LANES, PASSES = STRIP / PASS_OUTPUTS };
enum { PASS_LINE = LINE / PASSES, PASS_HALF_LINE = HALF_LINE / PASSES };

/* One block of a plane, starting at the first output of a panel (one vector of outputs). */
typedef struct {
    const uint8_t *halves, *words;
} block_view;

INLINE block_view view_panel(block_view block, int panel) {
    return (block_view){block.halves + panel * LANES * 2, block.words + panel * LANES * 4};
}

INLINE vf half_field(block_view block, int index) {
    return vf_from_f16(block.halves + index * PASS_HALF_LINE);
}

INLINE vi word_field(block_view block, int index) {
    return vi_load(block.words + index * PASS_LINE);
}

/* `count` bits of each byte, moved from bit `from` to bit `to`. */
INLINE vi byte_bits(vi word, int from, int count, int to) {
    return vi_shift(word, to - from) & (int32_t)byte_mask(to, count);
}

/* `count` bits from bit `first` of the block's words, moved to bit `to`. They lie in one word. */
INLINE vi stream_bits(block_view block, int first, int count, int to) {
    return vi_shift(word_field(block, first / 32), to - first % 32) & ((1 << count) - 1) << to;
}

INLINE vi level_table(const int8_t levels[16], int raise) {
    vi table = {0};
    EACH(lane, LANES) table[lane] = quad_at(levels, lane % 4);
    return vi_add_bytes(table, raise);
}

/* ---- Codes that are stored one by one ---- */

/* Q3_K's codes are made 8 times too large, which centres them on 32 like the other wide types'. */
INLINE int code_shift(weight_type type) { return type == TYPE_Q3_K ? 3 : 0; }

INLINE vi stored_quad(weight_type type, block_view block, int g, int q) {
    block_traits traits = traits_of(type);
    int bits = traits.dense_bits, first = traits.codes_at + g * bits;
    vi codes = {0};
    EACH(i, MAX_RUNS) {
        bit_run run = bits ? dense_run(bits, q, i) : k_run(type, g, q, i);
        codes |= byte_bits(word_field(block, first + run.word), run.from, run.count,
                           run.to + code_shift(type));
    }
    if (traits.form != SIGNED) return codes;
    if (bits == 4) return pick_bytes(level_table(LEVELS_IQ4, SIGNED_RAISE), codes);
    /* MLX's bytes are unsigned; the product adds the 128 back. */
    return vi_add_bytes(codes, SIGNED_RAISE - (traits.has_offset ? 128 : 0));
}

/* ---- Codes that come from a codebook ---- */

/* Where a block's index n has its low byte, and the `count` bits above; in bits, from word 0. */
typedef struct {
    int low, high, count;
} index_place;

INLINE index_place place_index(weight_type type, int n) {
    switch (type) {
    case TYPE_IQ3_S: return (index_place){8 * n, 512 + n / 32 * 32 + n % 4 * 8 + n % 32 / 4, 1};
    case TYPE_IQ3_XXS: return (index_place){8 * n, 0, 0};
    case TYPE_IQ2_S: return (index_place){8 * n, 512 + 2 * n, 2};
    case TYPE_IQ2_XS: return (index_place){n / 4 * 64 + n % 4 * 8, n / 4 * 64 + 60 + n % 4, 1};
    case TYPE_IQ2_XXS: return (index_place){n / 4 * 64 + n % 4 * 8, 0, 0};
    case TYPE_IQ1_S: return (index_place){8 * n, 256 + n / 4 * 16 + n % 4 * 3, 3};
    default: return (index_place){8 * n, 256 + 4 * n, 3};
    }
}

/* Codebook indices n and n + 2, whose low bytes are 16 bits apart. */
INLINE vi index_pair(weight_type type, block_view block, int n) {
    index_place a = place_index(type, n), b = place_index(type, n + 2);
    vi pair = vi_shift(word_field(block, a.low / 32), -(a.low % 32)) & 0x00FF00FF;
    if (b.high == a.high + 16)
        return pair | (vi_shift(word_field(block, a.high / 32), 8 - a.high % 32) &
                       ((1 << a.count) - 1) * 0x01000100);
    return pair | stream_bits(block, a.high, a.count, 8) | stream_bits(block, b.high, b.count, 24);
}

/* Where the top nibble holds other bits, each eighth sign is the parity of the seven before it. */
INLINE vi with_eighth_signs(vi word) {
    vi parity = word ^ vi_shift(word, 16);
    parity ^= vi_shift(parity, 8);
    parity ^= vi_shift(parity, 4);
    return word ^ (parity & (int32_t)0xF0000000);
}

/* Group g's signs, placed by sign_bit. IQ1_S has one sign for the group, and IQ1_M one for each
 * octet. */
INLINE vi group_signs(weight_type type, block_view block, int g) {
    switch (type) {
    case TYPE_IQ3_S: return word_field(block, 18 + g);
    case TYPE_IQ3_XXS: return with_eighth_signs(word_field(block, 16 + g));
    case TYPE_IQ2_S: return word_field(block, 8 + g);
    case TYPE_IQ1_S: return vi_shift(word_field(block, 8 + g / 2), 16 - g % 2 * 16) >> 31;
    case TYPE_IQ1_M: {
        vi signs = {0};
        EACH(k, 4) signs |= stream_bits(block, 256 + 16 * g + 4 * k + 3, 1, k);
        return (vi)((vu)signs * 0x11111111U);
    }
    default: return with_eighth_signs(word_field(block, 2 * g + 1));
    }
}

/* The first of a group's indices that pair i holds. */
INLINE int pair_start(int i) { return i / 2 * 4 + i % 2; }

INLINE void codebook_group(weight_type type, const vi pairs[], vi signs, vi codes[QUADS]) {
    codebook book = codebook_of(type);
    int count = GROUP / book.entry_values;
    vi entries[QUADS];
    EACH(i, count / 2) {
        vi two[2];
        look_up_pairs(book, &pairs[i], two);
        EACH(j, 2) entries[pair_start(i) + 2 * j] = two[j];
    }
    vi levels = level_table(book.levels, traits_of(type).form == SIGNED ? SIGNED_RAISE : 32);
    EACH(q, QUADS) {
        int k = q / 2;
        vi picks;
        if (book.entry_values == 4) {
            picks = entries[q] | byte_bits(signs, sign_bit(k, q % 2 * 4), 1, 3);
        } else {
            vi octet = entries[k] | (vi_shift(signs, 3 - k) & (int32_t)0x88888888);
            picks = byte_bits(octet, q % 2 * 4, 4, 0);
        }
        codes[q] = pick_bytes(levels, picks);
    }
}

/* ---- Scales of the wide types ---- */

/* Q4_K and Q5_K: the scales (kind 0) or mins (kind 1) of groups 4h to 4h + 3. */
INLINE vi six_bit_fields(block_view block, int kind, int h) {
    vi own = word_field(block, kind);
    if (h == 0) return byte_bits(own, 0, 6, 0);
    return byte_bits(word_field(block, 2), 4 * kind, 4, 0) | byte_bits(own, 6, 2, 4);
}

/* Word i of the scales in a stream of nibbles. It has every other scale: see scale_at. */
INLINE vi odd_nibbles(block_view block, int first_word, int i) {
    return byte_bits(word_field(block, first_word + i / 2), i % 2 * 4, 4, 1) | 0x01010101;
}

INLINE vi iq4_xs_scales(block_view block, int i) {
    vi high = vi_shift((vi)vf_from_bf16(block.halves + PASS_HALF_LINE), -16);
    high = (high | vi_shift(high, 8)) & 0x00FF00FF;
    high |= vi_shift(high, 4);
    vi low = byte_bits(word_field(block, 0), 4 * i, 4, 0);
    return vi_add_bytes(low | byte_bits(high, 2 * i, 2, 4), -32);
}

/* The types whose scales are scattered: the first bit of scale s. */
INLINE int scale_bit(weight_type type, int s) {
    switch (type) {
    case TYPE_IQ3_XXS: return 512 + 32 * s + 28;
    case TYPE_IQ2_XXS: return 64 * s + 60;
    case TYPE_IQ1_S: return 256 + 16 * s + 12;
    default: return 384 + s / 4 * 16 + s % 4 * 3;
    }
}

/* Four of the block's 8 or 16 scales, as signed bytes. */
INLINE vi scale_word(weight_type type, block_view block, int i) {
    switch (type) {
    case TYPE_Q2_K: return byte_bits(word_field(block, i), 0, 4, 0);
    case TYPE_Q3_K:
        return vi_add_bytes(byte_bits(word_field(block, 24 + i % 2), i / 2 * 4, 4, 0) |
                                byte_bits(word_field(block, 26), 2 * i, 2, 4),
                            -32);
    case TYPE_Q4_K:
    case TYPE_Q5_K: return six_bit_fields(block, 0, i);
    case TYPE_Q6_K: return word_field(block, 48 + i);
    case TYPE_IQ4_XS: return iq4_xs_scales(block, i);
    case TYPE_IQ3_S: return odd_nibbles(block, 26, i);
    case TYPE_IQ2_S: return odd_nibbles(block, 18, i);
    case TYPE_IQ2_XS: return odd_nibbles(block, 16, i);
    default: {
        int bits = type == TYPE_IQ1_S || type == TYPE_IQ1_M ? 3 : 4;
        vi scales = vi_all(0x01010101);
        EACH(j, 4) scales |= stream_bits(block, scale_bit(type, 4 * i + j), bits, 8 * j + 1);
        return scales;
    }
    }
}

/* Scale s of the block, out of its scale words, ready for part_times. */
INLINE vi scale_at(weight_type type, const vi words[4], unsigned s) {
    switch (type) {
    case TYPE_IQ4_XS:
    case TYPE_IQ3_S:
    case TYPE_IQ2_S:
    case TYPE_IQ2_XS: return part_scale(words[s / 8 * 2 + s % 2], s % 8 / 2);
    default: return part_scale(words[s / 4], s % 4);
    }
}

/* What a wide block's integer sum is multiplied by. */
INLINE vf wide_scale(weight_type type, block_view block) {
    float unit =
        codebook_of(type).entries ? codebook_of(type).unit : 1.0F / (1 << code_shift(type));
    if (type != TYPE_IQ1_M) return unit == 1 ? half_field(block, 0) : half_field(block, 0) * unit;
    vi bits = {0};
    EACH(i, 4) bits |= stream_bits(block, 384 + 16 * i + 12, 4, 4 * i);
    typedef uint16_t halves __attribute__((vector_size(LANES * 2)));
    halves half = __builtin_convertvector(bits, halves);
    return vf_from_f16(&half) * unit;
}

/* ---- A wide block ---- */

/* The scales, signs and indices that are unpacked for a whole block before its groups. */
typedef struct {
    vi scale_words[4];
    vi signs[WIDE / GROUP], index_pairs[WIDE / GROUP][QUADS / 2];
} block_notes;

INLINE void take_notes(weight_type type, block_view block, block_notes *out) {
    EACH(i, 2 * traits_of(type).scales) out->scale_words[i] = scale_word(type, block, i);
    if (!codebook_of(type).entries) return;
    int count = GROUP / codebook_of(type).entry_values;
    EACH(g, WIDE / GROUP) {
        EACH(i, count / 2)
            out->index_pairs[g][i] = index_pair(type, block, g * count + pair_start(i));
        out->signs[g] = group_signs(type, block, g);
    }
    /* Force all the indices to memory at once. Reading each back right after its store takes twice
     * as long. */
    __asm__ volatile("" : "+m"(out->index_pairs));
}

/* scales[h] goes with half h of group g. */
INLINE void group_scales(weight_type type, const block_notes *notes, int g, vi scales[2]) {
    unsigned count = (unsigned)traits_of(type).scales;
    EACH(h, 2) scales[h] = scale_at(type, notes->scale_words, count * g + h % count);
}
