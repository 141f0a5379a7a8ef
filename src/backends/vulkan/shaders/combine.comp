#version 460
/* The end of an MoE layer: adds any shared expert, and then a row's routed experts from the
 * likeliest down, to the residual. Workgroups: [row][part]. */
#include "common.glsl"
#include "operand.glsl"

layout(push_constant) uniform Push {
    Handover next;
    uvec2 residual, picks, totals, results;
    uvec2 branch, shared_gate; /* either may be null */
    uint columns, used;
    float scale;
};

void main() {
    uint row = gl_WorkGroupID.y, octet = gl_WorkGroupID.x * THREADS + THREAD;
    if (octet >= operand_octets(columns)) return;
    vec4 sum[2] = {vec4(0), vec4(0)};
    if (!is_null(branch)) sum = read_octet(plus(branch, row, 4 * columns), columns, octet);
    if (!is_null(shared_gate))
        [[unroll]] for (uint i = 0; i < 2; i++) sum[i] *= sigmoid(Floats(shared_gate).at[row]);
    float total = Floats(totals).at[row];
    for (uint pick = row * used; pick < (row + 1) * used; pick++) {
        vec4 result[2] = read_octet(plus(results, pick, 4 * columns), columns, octet);
        float weight = Floats(picks).at[2 * pick + 1] / total * scale;
        [[unroll]] for (uint i = 0; i < 2; i++) sum[i] = fma(vec4(weight), result[i], sum[i]);
    }
    uvec2 target = plus(residual, row, 4 * columns);
    vec4 before[2] = read_octet(target, columns, octet);
    [[unroll]] for (uint i = 0; i < 2; i++) sum[i] += before[i];
    write_octet(target, columns, octet, sum);
    if (!is_null(next.operand)) operand_write(next, row, octet, sum);
}
