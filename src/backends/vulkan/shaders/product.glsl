/* What the two matmul kernels share, which includes all that decides an output's bits.
 *
 * An output is the sum, in order, of SLICES partial sums. Slice s has the stretches s, s + SLICES
 * and so on, and adds their pieces one by one with add_piece.
 *
 * A workgroup takes up to HEIGHT rows and STRIPS strips of one matrix, or of a gate matrix and then
 * of its up matrix. The kernel defines those two numbers, multiply, and RESULT(row, output): the
 * shared word in which multiply leaves an output. Workgroups: [strips, through all matrices][rows].
 *
 * Lavapipe runs the body of a `for` once too often, with every thread masked, and still loads from
 * addresses that all threads share. So such addresses are clamped, whatever the loop's bounds. */
#include "operand.glsl"
#include "packing.glsl"

layout(constant_id = 2) const uint FORMAT_0 = 0; /* the formats that the matrices have */
layout(constant_id = 3) const uint FORMAT_1 = 0;
layout(constant_id = 4) const uint FORMAT_2 = 0;
layout(constant_id = 5) const uint FORMAT_3 = 0;

/* As `finish` in multiply.h. */
CONSTANT(8) Finish {
    Handover next;
    uvec2 bias, codebook;
    uint codebook_words, outputs, stride, bias_stride, normed, curve, join;
    float epsilon, scale, cap;
};
const uint FINISH_BYTES = 80;

/* As `product_push` in multiply.c. */
layout(push_constant) uniform Push {
    uvec2 matrices[4]; /* where strip `first_strip` is */
    uvec2 outs[4];
    uint strips[4];
    uvec2 operand, finishes;
    uvec2 tiles; /* null, or what moe_sort.comp wrote: the matrices are then stacks of experts */
    uint columns, rows, first_strip;
    uint formats;  /* two bits for each matrix */
    uint sequence; /* 2 for a gate matrix and its up matrix, or else 1 */
    uint sharing;  /* output rows for each row of the operand */
};

#if INTEGER_DOT
#define DOT int
/* OpSDot, with the capabilities DotProduct and DotProductInput4x8BitPacked. */
spirv_instruction(extensions = ["SPV_KHR_integer_dot_product"], capabilities = [6019, 6018],
                  id = 4450) int signed_dot(uint a, uint b, spirv_literal int packing);
int add_dot(int sum, uint a, uint b) { return sum + signed_dot(a, b, 0); }
#else
/* This gives the same result in floats, because every sum is an integer below 2^24. */
#define DOT float
float add_dot(float sum, uint a, uint b) {
    vec4 x = signed_bytes(a), y = signed_bytes(b);
    return fma(x.x, y.x, fma(x.y, y.y, fma(x.z, y.z, fma(x.w, y.w, sum))));
}
#endif

/* A piece of an input, as its scale and the sum of its values. */
vec2 piece_input(Packing p, uvec4 header, uint piece) {
    vec4 parts = uintBitsToFloat(header);
    float sum = p.halved == 0 ? parts.y + parts.z : piece % 2 == 0 ? parts.y : parts.z;
    return vec2(parts.x, sum);
}

float add_piece(Packing p, float sum, DOT codes, vec2 weights, vec2 inputs) {
    float result = fma(weights.x * float(codes), inputs.x, sum);
    if (p.offset != 0) result = fma(weights.y, inputs.y, result);
    return result;
}

float add_float(float sum, uint weight, uint value) {
    return fma(uintBitsToFloat(weight), uintBitsToFloat(value), sum);
}

shared uint out_rows[HEIGHT]; /* those past row_count repeat the last */
shared uint in_rows[HEIGHT];  /* in the operand's quads */
shared float norm_scales[HEIGHT];
uint row_count;
uint expert = 0;

/* Row r's part of the operand for a stretch: its words start at quad `first_quad`. */
ReadQuads stretch_input(Packing p, uint r, uint stretch, out uint first_quad) {
    bool floats = p.codes == CODES_FLOAT;
    first_quad = floats ? OPERAND_FLOATS + stretch % 4 * 8 : OPERAND_CODES;
    uint part = floats ? stretch / 4 : stretch;
    return ReadQuads(plus(operand, in_rows[r % HEIGHT] + part * OPERAND_QUADS, 16));
}

/* The workgroup's strips [from, to) exist. Its strip 0 is strip `start` of `matrix`. */
struct Share {
    uvec2 matrix;
    uint start, from, to;
};

/* Leaves the results ready for all threads. */
void multiply(uint format, Share share, Finish finish);

void find_norm_scales(float epsilon) {
    for (uint i = THREAD; i < 4 * row_count; i += THREADS) {
        float squares = 0;
        Floats headers = Floats(plus(operand, in_rows[i / 4] + i % 4, 16));
        for (uint part = 0; part < divide_up(columns, OPERAND_COLUMNS); part++) {
            float own = headers.at[part * OPERAND_QUADS * 4 + 3];
            squares += 32 * (4 * part + i % 4) < columns ? own : 0;
        }
        float scale = inversesqrt(quad_sum(squares) / float(columns) + epsilon);
        if (i % 4 == 0) norm_scales[i / 4] = scale;
    }
    barrier();
}

/* Within 1e-7: formula 7.1.26 of Abramowitz and Stegun, for erf. */
float normal_distribution(float x) {
    float z = abs(x) * 0.70710678, t = 1 / fma(0.3275911, z, 1.0);
    float series = fma(fma(1.061405429, t, -1.453152027), t, 1.421413741);
    series = fma(fma(series, t, -0.284496736), t, 0.254829592) * t;
    float tail = 0.5 * series * exp(-z * z);
    return x < 0 ? tail : 1 - tail;
}

float gelu_tanh(float x) { return x * sigmoid(1.59576912 * fma(0.044715 * x, x * x, x)); }

/* The comparisons keep a NaN, which min and clamp need not. */
float clamped_swiglu(float gate, float up) {
    float g = gate > 7 ? 7 : gate, u = up > 7 ? 7 : up < -7 ? -7 : up;
    return g * sigmoid(1.702 * g) * (u + 1);
}

float finished(Finish finish, float sum, uint r, uint column, Floats target) {
    float x = sum;
    if (finish.normed != 0) x *= norm_scales[r];
    if (!is_null(finish.bias)) x += Floats(finish.bias).at[column * finish.bias_stride + expert];
    uint curve = finish.curve, join = finish.join;
    if (curve == CURVE_GELU)
        x *= normal_distribution(x);
    else if (curve == CURVE_GELU_TANH)
        x = gelu_tanh(x);
    x *= finish.scale;
    float cap = finish.cap;
    if (cap != 0) x = cap * (2 * sigmoid(2 * x / cap) - 1);
    if (join == JOIN_SET) return x;
    float before = target.at[column];
    if (join == JOIN_ADD) return before + x;
    if (join == JOIN_SILU) return silu(before) * x;
    return join == JOIN_GELU_TANH ? gelu_tanh(before) * x : clamped_swiglu(before, x);
}

/* `first` is the output that the share's strip 0 starts with. */
void deliver(Finish finish, uvec2 target, Share share, uint first) {
    const uint WIDTH = STRIPS * STRIP_OUTPUTS;
    uint from = share.from * STRIP_OUTPUTS, to = share.to * STRIP_OUTPUTS;
    for (uint i = THREAD; i < row_count * WIDTH; i += THREADS) {
        uint r = i / WIDTH, own = i % WIDTH;
        if (own < from || own >= to || first + own >= finish.outputs) continue;
        Floats row = Floats(plus(target, out_rows[r], 4 * finish.stride));
        float value = finished(finish, uintBitsToFloat(RESULT(r, own)), r, first + own, row);
        row.at[first + own] = value;
        RESULT(r, own) = floatBitsToUint(value);
    }
    barrier();
    Handover next = finish.next;
    uint octets = is_null(next.operand) ? 0 : row_count * WIDTH / 8;
    for (uint i = THREAD; i < octets; i += THREADS) {
        uint r = 8 * i / WIDTH, own = 8 * i % WIDTH;
        if (own < from || own >= to) continue;
        vec4 values[2];
        [[unroll]] for (uint c = 0; c < 8; c++)
            values[c / 4][c % 4] = uintBitsToFloat(RESULT(r, own + c));
        operand_write(next, out_rows[r], (first + own) / 8, values);
    }
}

void main() {
    uint which = 0, place = gl_WorkGroupID.y, first_row = gl_WorkGroupID.x * HEIGHT, first;
    Share share;
    if (is_null(tiles)) {
        for (; which < 3 && place >= divide_up(strips[which], STRIPS); which++)
            place -= divide_up(strips[which], STRIPS);
        share.start = place * STRIPS;
        share.from = 0;
        share.to = min(STRIPS, strips[which] - share.start);
        first = first_strip + share.start;
        row_count = min(HEIGHT, rows - first_row);
    } else {
        uvec4 tile = ReadQuads(tiles).at[gl_WorkGroupID.x];
        int height = int(divide_up(Finish(finishes).outputs, STRIP_OUTPUTS));
        first = place * STRIPS;
        expert = tile.x;
        int start = int(expert) * height + int(first) - int(first_strip);
        share.start = start;
        share.from = clamp(-start, 0, STRIPS);
        share.to = clamp(min(int(strips[0]) - start, height - int(first)), 0, STRIPS);
        first_row = tile.y;
        row_count = tile.z;
    }
    if (row_count == 0 || share.from >= share.to) return;
    if (THREAD < HEIGHT) {
        uint row = first_row + min(THREAD, row_count - 1);
        if (!is_null(tiles)) row = ReadWords(tiles).at[row];
        out_rows[THREAD] = row;
        in_rows[THREAD] = row / sharing * operand_quads(columns);
    }
    uint i = which;
    do {
        barrier();
        Finish finish = Finish(plus(finishes, i * FINISH_BYTES));
        share.matrix = matrices[i];
        uint format = formats >> 2 * i & 3;
        if (FORMAT_3 != 0 && format == 3)
            multiply(FORMAT_3, share, finish);
        else if (FORMAT_2 != 0 && format == 2)
            multiply(FORMAT_2, share, finish);
        else if (FORMAT_1 != 0 && format == 1)
            multiply(FORMAT_1, share, finish);
        else
            multiply(FORMAT_0, share, finish);
        if (i == which && finish.normed != 0) find_norm_scales(finish.epsilon);
        deliver(finish, outs[i], share, first * STRIP_OUTPUTS);
    } while (++i < which + sequence);
}
