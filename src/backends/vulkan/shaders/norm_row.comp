#version 460
/* Workgroup x copies a row to the target, or adds it. If there are weights, it applies an RMS norm
 * or a layer norm first. */
#include "common.glsl"
#include "operand.glsl"

layout(push_constant) uniform Push {
    Handover next;
    uvec2 source, target, weights, biases;
    uint width, target_width;
    float epsilon;
    bool adds, centres; /* centres: subtract the mean first, as in a layer norm */
};

shared float sums[THREADS / SUBGROUP];

float workgroup_sum(float part) {
    part = subgroupAdd(part);
    if (subgroupElect()) sums[gl_SubgroupID] = part;
    barrier();
    float sum = 0;
    for (uint i = 0; i < THREADS / SUBGROUP; i++) sum += sums[i];
    barrier();
    return sum;
}

void main() {
    Floats from = Floats(plus(source, gl_WorkGroupID.x, width * 4));
    Floats to = Floats(plus(target, gl_WorkGroupID.x, target_width * 4));
    float mean = 0, scale = 0;
    if (centres) {
        for (uint i = THREAD; i < width; i += THREADS) mean += from.at[i];
        mean = workgroup_sum(mean) / width;
    }
    if (!is_null(weights)) {
        float squares = 0;
        for (uint i = THREAD; i < width; i += THREADS)
            squares = fma(from.at[i] - mean, from.at[i] - mean, squares);
        scale = inversesqrt(workgroup_sum(squares) / width + epsilon);
    }
    for (uint octet = THREAD; octet < operand_octets(width); octet += THREADS) {
        vec4 result[2];
        [[unroll]] for (uint i = 0; i < 8; i++) {
            uint at = min(8 * octet + i, width - 1);
            float x = from.at[at];
            if (!is_null(weights)) x = (x - mean) * scale * Floats(weights).at[at];
            if (!is_null(biases)) x += Floats(biases).at[at];
            result[i / 4][i % 4] = adds ? to.at[at] + x : x;
        }
        write_octet(uvec2(to), width, octet, result);
        if (!is_null(next.operand)) operand_write(next, gl_WorkGroupID.x, octet, result);
    }
}
