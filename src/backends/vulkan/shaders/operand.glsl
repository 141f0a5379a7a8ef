/* Quantises a matmul's input, its "operand". The shader that computes the values can do this at
 * little cost.
 *
 * An RMS norm's weights are applied here, but its scale needs the whole row. So each header has the
 * sum of its 32 values' squares, and the matmul scales its outputs instead. */
#include "packing.h"

/* As `handover` in frame.h. */
struct Handover {
    uvec2 operand; /* null: there is nothing to write */
    uvec2 norm;    /* may be null */
    uint columns, wants_floats;
};

/* The 128-bit pieces in one row of an operand. */
uint operand_quads(uint columns) {
    return (columns + OPERAND_COLUMNS - 1) / OPERAND_COLUMNS * OPERAND_QUADS;
}

/* How many threads write one row, 8 columns each. */
uint operand_octets(uint columns) { return (columns + 31) / 32 * 4; }

/* Sums over four neighbouring threads, which any subgroup has, in a fixed order. */
float quad_sum(float value) {
    float pair = value + subgroupShuffleXor(value, 1);
    return pair + subgroupShuffleXor(pair, 2);
}

/* Writes the 8 columns from 8 * octet. Four neighbouring threads call this together, with THREAD %
 * 4 equal to octet % 4. Values past the row's end are ignored. */
void operand_write(Handover to, uint row, uint octet, vec4 values[2]) {
    float squares = 0;
    vec4 normed[2];
    uint top = 0;
    [[unroll]] for (uint i = 0; i < 2; i++) {
        bvec4 inside = lessThan(8 * octet + 4 * i + uvec4(0, 1, 2, 3), uvec4(to.columns));
        vec4 own = mix(vec4(0), values[i], inside);
        normed[i] = own;
        if (!is_null(to.norm)) normed[i] *= FloatQuads(to.norm).at[2 * octet + i];
        [[unroll]] for (uint c = 0; c < 4; c++) {
            squares = fma(own[c], own[c], squares);
            /* Magnitudes are compared by their bits, so a NaN is the largest and reaches the
             * scale. */
            top = max(top, floatBitsToUint(normed[i][c]) & 0x7FFFFFFF);
        }
    }
    top = max(top, subgroupShuffleXor(top, 1));
    float largest = uintBitsToFloat(max(top, subgroupShuffleXor(top, 2)));
    float scale = largest / 127, inverse = largest > 1e-30 ? 127 / largest : 0;

    uvec2 start =
        plus(to.operand, row * operand_quads(to.columns) + octet / 16 * OPERAND_QUADS, 16);
    uint place = octet % 16;
    int sum = 0;
    [[unroll]] for (uint i = 0; i < 2; i++) {
        vec4 scaled = normed[i] * inverse;
        ivec4 codes = ivec4(roundEven(scaled));
        int word = codes.x;
        [[unroll]] for (int c = 1; c < 4; c++) word = bitfieldInsert(word, codes[c], 8 * c, 8);
        sum += codes.x + codes.y + codes.z + codes.w;
        Ints(start).at[4 * OPERAND_CODES + 2 * place + i] = word;
        if (to.wants_floats != 0) FloatQuads(start).at[OPERAND_FLOATS + 2 * place + i] = normed[i];
    }
    sum += subgroupShuffleXor(sum, 1);
    /* The scale; the sum of each half's values, as quantised; the squares. */
    vec4 header =
        vec4(scale, scale * vec2(sum, subgroupShuffleXor(sum, 2)), quad_sum(squares));
    if (octet % 4 == 0) FloatQuads(start).at[place / 4] = header;
}

/* Reads the 8 columns from 8 * octet of a row of any width. Columns past its end repeat its last
 * value. */
vec4[2] read_octet(uvec2 row, uint columns, uint octet) {
    vec4 values[2];
    [[unroll]] for (uint i = 0; i < 8; i++)
        values[i / 4][i % 4] = Floats(row).at[min(8 * octet + i, columns - 1)];
    return values;
}

void write_octet(uvec2 row, uint columns, uint octet, vec4 values[2]) {
    [[unroll]] for (uint i = 0; i < 8; i++)
        if (8 * octet + i < columns) Floats(row).at[8 * octet + i] = values[i / 4][i % 4];
}
