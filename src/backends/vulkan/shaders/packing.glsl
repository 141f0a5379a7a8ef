/* Unpacks strips, for every weight type. Each `format` here is a constant once the pipeline is
 * specialised, so the compiler resolves all tests of it, and all positions of bits. The including
 * shader defines codebook_word. */
#include "packing.h"

/* For memory that nothing in the dispatch writes, so that its loads can be reordered and
 * batched. */
#define CONSTANT(alignment)                                                                        \
    layout(buffer_reference, buffer_reference_align = alignment) restrict readonly buffer
CONSTANT(4) ReadWords { uint at[]; };
CONSTANT(16) ReadQuads { uvec4 at[]; };

uint codebook_word(uint index);

uint trait(uint format, uint first, uint next) {
    return format >> first & ((1u << (next - first)) - 1);
}

uint divide_up(uint value, uint by) { return (value + by - 1) / by; }

/* The sizes that follow from a format. They must agree with layout_of in packing.c. */
struct Packing {
    uint codes, code_bits, sign_bits, scale_bits, halved, offset, floats, block;
    float unit;
    uint group_bits, small_bits, lines, detail_bits, float_bits, factor_bits;
};

Packing packing_of(uint format) {
    Packing p;
    p.codes = trait(format, FORMAT_CODES, FORMAT_CODE_BITS);
    p.code_bits = trait(format, FORMAT_CODE_BITS, FORMAT_SIGN_BITS);
    p.sign_bits = trait(format, FORMAT_SIGN_BITS, FORMAT_SCALE_BITS);
    p.scale_bits = trait(format, FORMAT_SCALE_BITS, FORMAT_HALVED);
    p.halved = trait(format, FORMAT_HALVED, FORMAT_OFFSET);
    p.offset = trait(format, FORMAT_OFFSET, FORMAT_FLOATS);
    p.floats = trait(format, FORMAT_FLOATS, FORMAT_BLOCK);
    p.block = trait(format, FORMAT_BLOCK, FORMAT_UNIT);
    p.unit = uintBitsToFloat((127 - trait(format, FORMAT_UNIT, FORMAT_END)) << 23);
    uint codes = p.codes == CODES_LINEAR || p.codes == CODES_LEVELS ? 32
                 : p.codes == CODES_FLOAT || p.codes == CODES_QUADS ? 8
                                                                    : 4;
    p.group_bits = codes * p.code_bits + p.sign_bits;
    p.small_bits = p.scale_bits << p.halved << p.offset;
    uint record_bits = STRETCH_GROUPS * (p.group_bits + p.small_bits);
    p.lines = record_bits / 128;
    p.detail_bits = divide_up(record_bits % 128, 16) * 16;
    p.float_bits = p.floats == FLOATS_F32 ? 32 : 16;
    p.factor_bits = p.codes == CODES_FLOAT ? 0 : p.float_bits << p.offset;
    return p;
}

/* One output's row: where its first line, detail and factor are. */
struct Row {
    uvec2 lines, details, factors;
    uint groups, stretches;
};

Row find_row(Packing p, uvec2 matrix, uint columns, uint strip, uint lane) {
    uint groups = divide_up(columns, 32) * (p.codes == CODES_FLOAT ? 4 : 1);
    uint details = 16 * STRIP_OUTPUTS * divide_up(groups * p.lines, STRETCH_GROUPS);
    uint factors =
        details + 4 * STRIP_OUTPUTS * divide_up(groups / STRETCH_GROUPS * p.detail_bits, 32);
    uint bytes = factors + 4 * STRIP_OUTPUTS * divide_up((groups >> p.block) * p.factor_bits, 32);
    uvec2 start = plus(matrix, strip, bytes);
    return Row(plus(start, 16 * lane), plus(start, details + 4 * lane),
               plus(start, factors + 4 * lane), groups, divide_up(groups, STRETCH_GROUPS));
}

/* The stretch that was fetched last. */
uint record[RECORD_WORDS], factors[2 * STRETCH_GROUPS];

/* Word i of `bits` bits from bit `first` of a stream. Only 16 or 48 bits can start mid-word. */
uint stream_word(uvec2 stream, uint first, uint bits, uint i) {
    ReadWords words = ReadWords(plus(stream, first / 32 * 4 * STRIP_OUTPUTS));
    uint word = words.at[i * STRIP_OUTPUTS];
    if (bits % 32 == 0) return word;
    uint next = 32 * (i + 1) < bits ? words.at[(i + 1) * STRIP_OUTPUTS] : 0;
    return first % 32 == 0 ? word : word >> 16 | next << 16;
}

void fetch(Packing p, Row row, uint stretch) {
    ReadQuads lines = ReadQuads(plus(row.lines, stretch * p.lines * 16 * STRIP_OUTPUTS));
    [[unroll]] for (uint i = 0; i < p.lines; i++) {
        uvec4 line = lines.at[i * STRIP_OUTPUTS];
        [[unroll]] for (uint c = 0; c < 4; c++) record[4 * i + c] = line[c];
    }
    [[unroll]] for (uint i = 0; i < divide_up(p.detail_bits, 32); i++)
        record[4 * p.lines + i] =
            stream_word(row.details, stretch * p.detail_bits, p.detail_bits, i);
    uint bits = max(STRETCH_GROUPS >> p.block, 1) * p.factor_bits;
    uint first = (stretch * STRETCH_GROUPS >> p.block) * p.factor_bits;
    [[unroll]] for (uint i = 0; i < divide_up(bits, 32); i++)
        factors[i] = stream_word(row.factors, first, bits, i);
}

/* Fewer than 32 bits of the record. */
uint field(uint at, uint count) {
    uint bits = record[at / 32] >> at % 32;
    if (at % 32 + count > 32) bits |= record[at / 32 + 1] << (32 - at % 32);
    return bits & ((1u << count) - 1);
}

/* The float at bit `at` of a stream, from the word that has it. */
float widen(uint floats, uint word, uint at) {
    if (floats == FLOATS_F16) return unpackHalf2x16(word >> at % 32).x;
    return uintBitsToFloat(floats == FLOATS_F32 ? word : word >> at % 32 << 16);
}

uint linear_quad(uint bits, uint g, uint q) {
    uint quad = 0, above = 0;
    [[unroll]] for (uint plane = 0; plane < 4; plane++) {
        uint width = 8 >> plane, mask = (0xFF00u >> width & 0xFF) * 0x01010101u;
        if ((bits & width) != 0) {
            quad |= (record[g * bits + above + q * width / 8] << q * width % 8 & mask) >> above;
            above += width;
        }
    }
    return quad;
}

uint indexed_quad(Packing p, uint g, uint q) {
    uint start = g * p.group_bits, octet = q / 2, second = q % 2;
    uint index = field(start + (p.codes == CODES_QUADS ? q : octet) * p.code_bits, p.code_bits);
    uint entry = codebook_word(p.codes == CODES_OCTETS ? 2 * index + second : index);
    uint signs = field(start + p.group_bits - p.sign_bits + octet * (p.sign_bits / 4),
                       divide_up(p.sign_bits, 4));
    /* 8 * level - 7, or - 9, with 128 added so that no byte borrows from the next. */
    if (p.codes == CODES_TERNARY)
        return (8 * (entry >> 4 * second & 0x03030303u) + 0x79797979u - signs * 0x02020202u) ^
               0x80808080u;
    if (p.sign_bits == 28) signs |= (bitCount(signs) & 1) << 7;
    /* The multiplication moves bit i to byte i. No magnitude is 0, so negating carries nothing. */
    uint ones = (signs >> 4 * second & 15) * 0x00204081u & 0x01010101u;
    return (entry ^ ones * 255) + ones;
}

/* Word q of the fetched stretch's group g: four signed bytes, or a float. */
uint weight_word(Packing p, uint g, uint q) {
    if (p.codes == CODES_FLOAT) {
        uint at = (8 * g + q) * p.code_bits;
        return floatBitsToUint(widen(p.floats, record[at / 32], at));
    }
    if (p.codes == CODES_LINEAR) return linear_quad(p.code_bits, g, q);
    if (p.codes != CODES_LEVELS) return indexed_quad(p, g, q);
    uint at = 128 * g + 16 * q;
    return codebook_word(field(at, 8)) | codebook_word(field(at + 8, 8)) << 16;
}

/* A piece is a group, or half of one in a halved type. Its weights are x * byte + y. */
vec2 piece_factors(Packing p, uint piece) {
    uint at = (piece >> p.halved >> p.block) * p.factor_bits;
    float scale = widen(p.floats, factors[at / 32], at) * p.unit;
    at += p.float_bits * p.offset;
    float offset = widen(p.floats, factors[at / 32], at);
    if (p.scale_bits != 0) {
        at = STRETCH_GROUPS * p.group_bits + piece * (p.scale_bits << p.offset);
        int small = int(field(at, p.scale_bits));
        if (p.sign_bits != 0)
            small = 2 * small + 1;
        else if (p.offset == 0)
            small = bitfieldExtract(small, 0, int(p.scale_bits));
        scale *= float(small);
        if (p.offset != 0) offset *= float(field(at + p.scale_bits, p.scale_bits));
    }
    return vec2(scale, p.offset != 0 ? fma(scale, 128.0, offset) : 0.0);
}

vec4 signed_bytes(uint word) {
    return vec4(ivec4(word << 24, word << 16, word << 8, word) >> 24);
}
