#version 460
/* Writes a matmul's operand from a buffer, if no earlier step has. Workgroups: [row][part]. */
#include "common.glsl"
#include "operand.glsl"

layout(push_constant) uniform Push {
    Handover to;
    uvec2 from;
    uint stride; /* floats from one of its rows to the next */
};

void main() {
    uint row = gl_WorkGroupID.y, octet = gl_WorkGroupID.x * THREADS + THREAD;
    if (octet >= operand_octets(to.columns)) return;
    operand_write(to, row, octet, read_octet(plus(from, row, 4 * stride), to.columns, octet));
}
