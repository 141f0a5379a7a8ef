#version 460
/* The matmul for a few rows, as in decoding, which is bound by memory bandwidth. A workgroup reads
 * one strip, once: each thread has one slice of one output, unpacks a stretch into registers and
 * loops over the rows. */
#if INTEGER_DOT
#extension GL_EXT_spirv_intrinsics : require
#endif
#include "common.glsl"

layout(constant_id = 1) const uint SLICES = 8;
layout(constant_id = 6) const uint CODEBOOK_WORDS = 1;
#define HEIGHT SLICES
#define STRIPS 1

shared uint sums[HEIGHT * SLICES * 32]; /* [row][slice][output] */
shared uint codebook[CODEBOOK_WORDS];
#define RESULT(r, own) sums[(r) * THREADS + (own)]

#include "product.glsl"

uint codebook_word(uint index) { return codebook[index]; }

uint weights[8 * STRETCH_GROUPS];
vec2 weight_factors[2 * STRETCH_GROUPS];

/* Only the first `groups` of the stretch exist, but all can be read. */
float add_stretch(Packing p, float sum, uint r, uint stretch, uint groups) {
    uint first_quad;
    ReadQuads inputs = stretch_input(p, r, stretch, first_quad);
    uvec4 headers[STRETCH_GROUPS], quads[2 * STRETCH_GROUPS];
    [[unroll]] for (uint i = 0; i < STRETCH_GROUPS; i++) headers[i] = inputs.at[i];
    [[unroll]] for (uint i = 0; i < 2 * STRETCH_GROUPS; i++) quads[i] = inputs.at[first_quad + i];
    [[unroll]] for (uint g = 0; g < STRETCH_GROUPS; g++) {
        DOT codes = 0;
        [[unroll]] for (uint side = 0; side < 2; side++) {
            uvec4 words = quads[2 * g + side];
            [[unroll]] for (uint c = 0; c < 4; c++) {
                uint weight = weights[8 * g + 4 * side + c];
                if (p.codes == CODES_FLOAT)
                    sum = add_float(sum, weight, words[c]);
                else
                    codes = add_dot(codes, weight, words[c]);
            }
            if (p.codes != CODES_FLOAT && side + p.halved != 0) {
                uint piece = (g << p.halved) + side * p.halved;
                float next = add_piece(p, sum, codes, weight_factors[piece],
                                       piece_input(p, headers[g], piece));
                sum = g < groups ? next : sum;
                codes = 0;
            }
        }
    }
    return sum;
}

void multiply(uint format, Share share, Finish finish) {
    Packing p = packing_of(format);
    if (p.codes >= CODES_LEVELS) {
        for (uint i = THREAD; i < finish.codebook_words; i += THREADS)
            codebook[i] = ReadWords(finish.codebook).at[i];
        barrier();
    }
    /* If a whole subgroup has the same slice, and the compiler can see that, it loads each input
     * once for the subgroup. */
    uint slice = (SUBGROUP <= STRIP_OUTPUTS ? gl_SubgroupID * SUBGROUP : THREAD) / STRIP_OUTPUTS;
    uint lane = THREAD % STRIP_OUTPUTS;
    Row row = find_row(p, share.matrix, columns, share.start, lane);
    for (uint stretch = slice; stretch < row.stretches; stretch += SLICES) {
        fetch(p, row, stretch);
        [[unroll]] for (uint i = 0; i < 8 * STRETCH_GROUPS; i++)
            weights[i] = weight_word(p, i / 8, i % 8);
        [[unroll]] for (uint i = 0; i < STRETCH_GROUPS << p.halved; i++)
            weight_factors[i] = piece_factors(p, i);
        uint r = 0;
        [[dont_unroll]] do {
            float sum = stretch == slice ? 0 : uintBitsToFloat(RESULT(r, THREAD));
            sum = add_stretch(p, sum, r, stretch, row.groups - STRETCH_GROUPS * stretch);
            RESULT(r, THREAD) = floatBitsToUint(sum);
        } while (++r < row_count);
    }
    barrier();
    /* There are as many slices as rows, and this thread is the one that delivers this output. */
    if (slice < row_count) {
        float total = uintBitsToFloat(RESULT(slice, lane));
        for (uint i = 1; i < min(SLICES, row.stretches); i++)
            total += uintBitsToFloat(RESULT(slice, i * STRIP_OUTPUTS + lane));
        RESULT(slice, lane) = floatBitsToUint(total);
    }
}
