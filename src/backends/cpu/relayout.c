#include "backends/cpu/relayout.h"

#include "backends/cpu/kernels/layout.h"

#include <string.h>

/* The same word of four outputs' blocks. */
typedef uint32_t lanes __attribute__((vector_size(16)));

/* Each layout is written once, as moves from the file's words to the strip's. `back` runs them the
 * other way. The receiving side starts at zero. */
typedef struct {
    lanes *file, *strip;
    bool back;
} mover;

INLINE lanes shifted(lanes value, int distance) {
    return distance >= 0 ? value << distance : value >> -distance;
}

/* Moves the bits of `mask` in `from` to `to`, shifted left by `distance`. */
INLINE void move_bits(bool back, lanes *from, uint32_t mask, lanes *to, int distance) {
    if (back)
        *from |= shifted(*to, -distance) & mask;
    else
        *to |= shifted(*from & mask, distance);
}

INLINE void move_run(bool back, lanes *words, bit_run run, lanes *quad) {
    move_bits(back, &words[run.word], byte_mask(run.from, run.count), quad, run.to - run.from);
}

/* `count` bits from bit `first` of a stream of words go to bit `at` of `to`. */
INLINE void move_field(bool back, lanes *stream, int first, int count, lanes *to, int at) {
    uint64_t mask = ((UINT64_C(1) << count) - 1) << first % 32;
    move_bits(back, &stream[first / 32], (uint32_t)mask, to, at - first % 32);
    if (mask >> 32)
        move_bits(back, &stream[first / 32 + 1], (uint32_t)(mask >> 32), to, at - first % 32 + 32);
}

/* From the file's words to quad q of group g. Q5_0 stands for Q5_1 too, and MLX_STREAM for MLX. */
#define MLX_STREAM TYPE_COUNT
INLINE void move_quad(weight_type type, int bits, mover m, int g, int q, lanes *quad) {
    if (type == MLX_STREAM) {
        EACH(j, 4) move_field(m.back, m.file, (4 * q + j) * bits, bits, quad, 8 * j);
    } else if (type == TYPE_Q5_0) {
        move_run(m.back, m.file, (bit_run){1 + q % 4, q / 4 * 4, 4, 0}, quad);
        EACH(j, 4) move_field(m.back, m.file, 4 * q + j, 1, quad, 8 * j + 4);
    } else {
        EACH(i, 2) move_run(m.back, m.file, k_run(type, g, q, i), quad);
    }
}

INLINE void move_codes(weight_type type, int bits, int groups, mover m) {
    EACH(g, groups)
        EACH(q, QUADS) {
            lanes quad = {0};
            if (!m.back) move_quad(type, bits, m, g, q, &quad);
            EACH(i, MAX_RUNS) {
                bit_run run = dense_run(bits, q, i);
                move_bits(m.back, &quad, byte_mask(run.to, run.count),
                          &m.strip[g * bits + run.word], run.from - run.to);
            }
            if (m.back) move_quad(type, bits, m, g, q, &quad);
        }
}

/* Moves one group's word of signs: four fields of `signs` bits, and any bits left over. */
INLINE void move_signs(int signs, mover m) {
    EACH(k, 4)
        EACH(i, signs) move_field(m.back, m.file, signs * k + i, 1, m.strip, sign_bit(k, i));
    if (signs == 7) move_field(m.back, m.file, 28, 4, m.strip, 28);
}

/* One group: four times 9 bits of index and 7 signs. */
INLINE void move_iq2_xs(mover m) {
    EACH(k, 4) {
        move_field(m.back, m.file, 16 * k, 8, m.strip, 8 * k);
        move_field(m.back, m.file, 16 * k + 8, 1, m.strip + 1, 28 + k);
        EACH(i, 7) move_field(m.back, m.file, 16 * k + 9 + i, 1, m.strip + 1, sign_bit(k, i));
    }
}

INLINE void move_ninth_bits(mover m) {
    EACH(j, 4)
        EACH(i, 8) move_field(m.back, m.file, 4 * i + j, 1, m.strip, 8 * j + i);
}

/* Defines name(lines, back), which applies `moves` to a run of `count` words. */
#define RELAYOUT(name, count, moves)                                                               \
    INLINE void name##_lanes(uint8_t *words, size_t line, bool back) {                             \
        lanes in[count], out[count] = {{0}};                                                       \
        mover m = {back ? out : in, back ? in : out, back};                                        \
        for (int i = 0; i < (count); i++) memcpy(&in[i], words + i * line, sizeof(lanes));         \
        moves;                                                                                     \
        for (int i = 0; i < (count); i++) memcpy(words + i * line, &out[i], sizeof(lanes));        \
    }                                                                                              \
    static void name(uint8_t *lines, bool back) {                                                  \
        if (back) name##_lanes(lines, sizeof(lanes), true);                                        \
        for (size_t at = 0; at < LINE && !back; at += sizeof(lanes))                               \
            name##_lanes(lines + at, LINE, false);                                                 \
    }

RELAYOUT(q3_k_codes, 24, move_codes(TYPE_Q3_K, 3, 8, m))
RELAYOUT(q5_k_codes, 40, move_codes(TYPE_Q5_K, 5, 8, m))
RELAYOUT(q6_k_codes, 48, move_codes(TYPE_Q6_K, 6, 8, m))
RELAYOUT(q5_codes, 5, move_codes(TYPE_Q5_0, 5, 1, m))
RELAYOUT(mlx2_codes, 2, move_codes(MLX_STREAM, 2, 1, m))
RELAYOUT(mlx3_codes, 3, move_codes(MLX_STREAM, 3, 1, m))
RELAYOUT(mlx4_codes, 4, move_codes(MLX_STREAM, 4, 1, m))
RELAYOUT(mlx5_codes, 5, move_codes(MLX_STREAM, 5, 1, m))
RELAYOUT(mlx6_codes, 6, move_codes(MLX_STREAM, 6, 1, m))
RELAYOUT(seven_signs, 1, move_signs(7, m))
RELAYOUT(eight_signs, 1, move_signs(8, m))
RELAYOUT(iq2_xs_group, 2, move_iq2_xs(m))
RELAYOUT(ninth_bits, 1, move_ninth_bits(m))

/* `apply` runs at words first, first + stride, ..., `count` times. */
typedef struct {
    void (*apply)(uint8_t *lines, bool back);
    int first, stride, count;
} relayout;

static const relayout GGUF_RELAYOUTS[TYPE_COUNT][2] = {
    [TYPE_Q5_0] = {{q5_codes, 0, 0, 1}},
    [TYPE_Q5_1] = {{q5_codes, 0, 0, 1}},
    [TYPE_Q3_K] = {{q3_k_codes, 0, 0, 1}},
    [TYPE_Q5_K] = {{q5_k_codes, 3, 0, 1}},
    [TYPE_Q6_K] = {{q6_k_codes, 0, 0, 1}},
    [TYPE_IQ3_S] = {{ninth_bits, 16, 1, 2}, {eight_signs, 18, 1, 8}},
    [TYPE_IQ3_XXS] = {{seven_signs, 16, 1, 8}},
    [TYPE_IQ2_S] = {{eight_signs, 8, 1, 8}},
    [TYPE_IQ2_XS] = {{iq2_xs_group, 0, 2, 8}},
    [TYPE_IQ2_XXS] = {{seven_signs, 1, 2, 8}},
};

static relayout mlx_relayout(const type_info *info) {
    static void (*const by_bits[])(uint8_t *, bool) = {
        [2] = mlx2_codes, mlx3_codes, mlx4_codes, mlx5_codes, mlx6_codes};
    if (info->mlx_bits == 8) return (relayout){0};
    return (relayout){by_bits[info->mlx_bits], info->mlx_scale_type == TYPE_F32 ? 2 : 0,
                      info->mlx_bits, info->block_values / GROUP};
}

static void run(relayout step, uint8_t *lines, bool back) {
    size_t line = back ? RESTORE_OUTPUTS * 4 : LINE;
    for (int i = 0; i < step.count; i++)
        step.apply(lines + (step.first + i * step.stride) * line, back);
}

static void run_all(weight_type type, uint8_t *lines, bool back) {
    if (type_is_mlx(type)) run(mlx_relayout(&TYPE_INFO[type]), lines, back);
    for (int i = 0; i < 2; i++) run(GGUF_RELAYOUTS[type][i], lines, back);
}

void relayout_for_strip(weight_type type, uint8_t *lines) { run_all(type, lines, false); }
void relayout_for_file(weight_type type, uint8_t *lines) { run_all(type, lines, true); }
