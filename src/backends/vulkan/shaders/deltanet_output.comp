#version 460
/* One subgroup finishes head x of row y: out = norm(out) * silu(gate). */
#include "deltanet.glsl"
#include "operand.glsl"

const uint OCTETS = (VALUE_SIZE + 7) / 8;

void main() {
    uint head = gl_WorkGroupID.y * VALUE_HEADS + gl_WorkGroupID.x;
    uvec2 own = plus(recurred, head, VALUE_SIZE * 4);
    float squares = 0;
    for (uint octet = THREAD; octet < OCTETS; octet += THREADS)
        for (uint i = 8 * octet; i < min(8 * octet + 8, VALUE_SIZE); i++)
            squares = fma(Floats(own).at[i], Floats(own).at[i], squares);
    float scale = inversesqrt(subgroupAdd(squares) / VALUE_SIZE + epsilon);
    for (uint octet = THREAD; octet < OCTETS; octet += THREADS) {
        vec4 result[2] = read_octet(own, VALUE_SIZE, octet);
        vec4 weights[2] = read_octet(norm, VALUE_SIZE, octet);
        vec4 gate[2] = read_octet(plus(gates, head, VALUE_SIZE * 4), VALUE_SIZE, octet);
        [[unroll]] for (uint i = 0; i < 8; i++)
            result[i / 4][i % 4] *= scale * weights[i / 4][i % 4] * silu(gate[i / 4][i % 4]);
        write_octet(own, VALUE_SIZE, octet, result);
        if (!is_null(operand))
            operand_write(Handover(operand, uvec2(0), VALUE_HEADS * VALUE_SIZE, wants_floats),
                          gl_WorkGroupID.y, gl_WorkGroupID.x * OCTETS + octet, result);
    }
}
