#version 460
/* STEP_EMBED for the tokens in one run of the table's strips. A workgroup is one subgroup, and
 * takes one row. */
#include "common.glsl"
#include "packing.glsl"

layout(constant_id = 1) const uint FORMAT = 0;

layout(push_constant) uniform Push {
    uvec2 table, codebook, tokens, residual;
    uint columns, first_strip, strips, normed;
    float epsilon, scale;
};

uint codebook_word(uint index) { return ReadWords(codebook).at[index]; }

void main() {
    /* A negative token is read as unsigned, and so lies past every run. */
    uint token = Words(tokens).at[gl_WorkGroupID.x], strip = token / STRIP_OUTPUTS - first_strip;
    if (strip >= strips) return;
    Packing p = packing_of(FORMAT);
    Row row = find_row(p, table, columns, strip, token % STRIP_OUTPUTS);
    Floats target = Floats(plus(residual, gl_WorkGroupID.x, 4 * columns));
    uint per_word = p.codes == CODES_FLOAT ? 1 : 4, span = 8 * STRETCH_GROUPS * per_word;
    float squares = 0;
    for (uint stretch = THREAD; stretch < row.stretches; stretch += THREADS) {
        fetch(p, row, stretch);
        uint words[8 * STRETCH_GROUPS];
        vec2 pieces[2 * STRETCH_GROUPS];
        [[unroll]] for (uint i = 0; i < 8 * STRETCH_GROUPS; i++)
            words[i] = weight_word(p, i / 8, i % 8);
        [[unroll]] for (uint i = 0; i < STRETCH_GROUPS << p.halved; i++)
            pieces[i] = piece_factors(p, i);
        for (uint i = 0; i < min(span, columns - stretch * span); i++) {
            uint word = words[i / per_word];
            vec2 piece = pieces[i / (32 >> p.halved)];
            float value = p.codes == CODES_FLOAT
                                      ? uintBitsToFloat(word)
                                      : fma(piece.x, signed_bytes(word >> i % 4 * 8).x, piece.y);
            squares = fma(value, value, squares);
            target.at[stretch * span + i] = value;
        }
    }
    subgroupBarrier();
    float factor = scale;
    if (normed != 0) factor *= inversesqrt(subgroupAdd(squares) / float(columns) + epsilon);
    if (factor == 1) return;
    for (uint first = THREAD * span; first < columns; first += THREADS * span)
        for (uint i = first; i < min(first + span, columns); i++) target.at[i] *= factor;
}
