#version 460
/* Workgroup x copies a row or adds it, normed if there are weights. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 source, target, weights, biases;
    uint width, target_width;
    float epsilon;
    bool adds, centres; /* centres: the mean is taken off first */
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
    for (uint i = THREAD; i < width; i += THREADS) {
        float x = from.at[i];
        if (!is_null(weights)) x = (x - mean) * scale * Floats(weights).at[i];
        if (!is_null(biases)) x += Floats(biases).at[i];
        to.at[i] = adds ? to.at[i] + x : x;
    }
}
