#version 460
/* The tiled matmul, for many rows, as in prefill. 128 threads put a stretch of 64 outputs and of 64
 * rows in shared memory, and then each multiplies 8 of those outputs by 4 of those rows. */
#if INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#include "common.glsl"
#include "packing.h"

layout(constant_id = 1) const uint SLICES = 8;
layout(constant_id = 7) const uint UNROLLED = 4; /* lines: 1, 2 or 4 */
#define HEIGHT TILE_SIDE
#define STRIPS 2

/* Lines with a word for each output or row: 32 of weights, 32 of inputs, then two of factors for
 * each piece of both. The results take the place of the first 64. */
const uint INPUT_LINES = 32, WEIGHT_FACTORS = 64, INPUT_FACTORS = 80;
shared uint stage[96 * TILE_SIDE];
#define STAGE(line, own) stage[(line) * TILE_SIDE + (own)]
#define RESULT STAGE

#include "product.glsl"

/* The codebook is read only once for 64 rows, so it is not worth copying to shared memory. */
uvec2 codebook;
uint codebook_word(uint index) { return ReadWords(codebook).at[index]; }

void stage_factors(uint line, uint own, vec2 pair) {
    STAGE(line, own) = floatBitsToUint(pair.x);
    STAGE(line + 1, own) = floatBitsToUint(pair.y);
}

vec2 staged_factors(uint line, uint own) {
    return uintBitsToFloat(uvec2(STAGE(line, own), STAGE(line + 1, own)));
}

/* Groups `first` and `first + 1` of one output. */
void stage_weights(Packing p, Row row, uint stretch, uint own, uint first) {
    fetch(p, row, stretch);
    [[unroll]] for (uint i = 0; i < 16; i++)
        STAGE(8 * first + i, own) = weight_word(p, first + i / 8, i % 8);
    [[unroll]] for (uint i = 0; i < (p.codes == CODES_FLOAT ? 0 : 2 << p.halved); i++) {
        uint piece = (first << p.halved) + i;
        stage_factors(WEIGHT_FACTORS + 2 * piece, own, piece_factors(p, piece));
    }
}

void stage_inputs(Packing p, uint stretch, uint own, uint first) {
    uint first_quad;
    ReadQuads inputs = stretch_input(p, own, stretch, first_quad);
    [[unroll]] for (uint i = 0; i < 4; i++) {
        uint quad = 2 * first + i;
        uvec4 words = inputs.at[first_quad + quad];
        [[unroll]] for (uint c = 0; c < 4; c++) STAGE(INPUT_LINES + 4 * quad + c, own) = words[c];
    }
    [[unroll]] for (uint i = 0; i < (p.codes == CODES_FLOAT ? 0 : 2 << p.halved); i++) {
        uint piece = (first << p.halved) + i;
        stage_factors(INPUT_FACTORS + 2 * piece, own,
                      piece_input(p, inputs.at[piece >> p.halved], piece));
    }
}

/* Two runs of four, so that neighbouring threads read neighbouring words. */
uint own_output(uint i) { return THREAD % 8 * 4 + i / 4 * STRIP_OUTPUTS + i % 4; }
uint own_row(uint i) { return THREAD / 8 * 4 + i; }

float partial[4 * 8];
DOT codes[4 * 8];

void add_staged_line(Packing p, uint line) {
    uint weights[8], inputs[4];
    [[unroll]] for (uint o = 0; o < 8; o++) weights[o] = STAGE(line, own_output(o));
    [[unroll]] for (uint r = 0; r < 4; r++) inputs[r] = STAGE(INPUT_LINES + line, own_row(r));
    [[unroll]] for (uint i = 0; i < 4 * 8; i++) {
        if (p.codes == CODES_FLOAT)
            partial[i] = add_float(partial[i], weights[i % 8], inputs[i / 8]);
        else
            codes[i] = add_dot(codes[i], weights[i % 8], inputs[i / 8]);
    }
}

void add_staged_piece(Packing p, uint piece) {
    [[unroll]] for (uint i = 0; i < 4 * 8; i++) codes[i] = 0;
    uint words = 8 >> p.halved;
    [[dont_unroll]] for (uint at = 0; at < words; at += UNROLLED)
        [[unroll]] for (uint i = 0; i < UNROLLED; i++) add_staged_line(p, piece * words + at + i);
    if (p.codes == CODES_FLOAT) return;
    vec2 weights[8], inputs[4];
    [[unroll]] for (uint o = 0; o < 8; o++)
        weights[o] = staged_factors(WEIGHT_FACTORS + 2 * piece, own_output(o));
    [[unroll]] for (uint r = 0; r < 4; r++)
        inputs[r] = staged_factors(INPUT_FACTORS + 2 * piece, own_row(r));
    [[unroll]] for (uint i = 0; i < 4 * 8; i++)
        partial[i] = add_piece(p, partial[i], codes[i], weights[i % 8], inputs[i / 8]);
}

void multiply(uint format, Share share, Finish finish) {
    Packing p = packing_of(format);
    codebook = finish.codebook;
    uint own = THREAD % TILE_SIDE, first = THREAD / TILE_SIDE * 2;
    uint strip = share.start + clamp(own / STRIP_OUTPUTS, share.from, share.to - 1);
    Row row = find_row(p, share.matrix, columns, strip, own % STRIP_OUTPUTS);
    float total[4 * 8];
    for (uint slice = 0; slice < min(SLICES, row.stretches); slice++) {
        [[unroll]] for (uint i = 0; i < 4 * 8; i++) partial[i] = 0;
        for (uint stretch = slice; stretch < row.stretches; stretch += SLICES) {
            /* Unpacking needs the group's number as a constant. */
            if (first == 0)
                stage_weights(p, row, stretch, own, 0);
            else
                stage_weights(p, row, stretch, own, 2);
            stage_inputs(p, stretch, own, first);
            barrier();
            uint groups = min(STRETCH_GROUPS, row.groups - STRETCH_GROUPS * stretch);
            uint pieces = own_row(0) < row_count ? groups << p.halved : 0;
            [[dont_unroll]] for (uint piece = 0; piece < pieces; piece++)
                add_staged_piece(p, piece);
            barrier();
        }
        [[unroll]] for (uint i = 0; i < 4 * 8; i++)
            total[i] = slice == 0 ? partial[i] : total[i] + partial[i];
    }
    [[unroll]] for (uint i = 0; i < 4 * 8; i++)
        RESULT(own_row(i / 8), own_output(i % 8)) = floatBitsToUint(total[i]);
    barrier();
}
