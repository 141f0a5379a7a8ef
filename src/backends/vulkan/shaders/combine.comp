#version 460
/* The end of an MoE layer: adds the shared expert, and then a row's routed experts from the
 * likeliest down, to the residual. Workgroups: [row][part]. */
#include "common.glsl"
#include "operand.glsl"

layout(push_constant) uniform Push {
    Handover next;
    uvec2 residual, branch, shared_gate, picks, results;
    uint columns, used;
};

void main() {
    uint row = gl_WorkGroupID.y, octet = gl_WorkGroupID.x * THREADS + THREAD;
    if (octet >= operand_octets(columns)) return;
    float total = 0;
    for (uint pick = row * used; pick < (row + 1) * used; pick++)
        total += Floats(picks).at[2 * pick + 1];
    vec4 sum[2] = read_octet(plus(branch, row, 4 * columns), columns, octet);
    [[unroll]] for (uint i = 0; i < 2; i++) sum[i] *= sigmoid(Floats(shared_gate).at[row]);
    for (uint pick = row * used; pick < (row + 1) * used; pick++) {
        vec4 result[2] = read_octet(plus(results, pick, 4 * columns), columns, octet);
        float weight = Floats(picks).at[2 * pick + 1] / total;
        [[unroll]] for (uint i = 0; i < 2; i++) sum[i] = fma(vec4(weight), result[i], sum[i]);
    }
    uvec2 target = plus(residual, row, 4 * columns);
    vec4 before[2] = read_octet(target, columns, octet);
    [[unroll]] for (uint i = 0; i < 2; i++) sum[i] += before[i];
    write_octet(target, columns, octet, sum);
    if (!is_null(next.operand)) operand_write(next, row, octet, sum);
}
