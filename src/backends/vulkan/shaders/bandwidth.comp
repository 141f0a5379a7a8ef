#version 460
/* Reads memory as fast as the device can. */
#include "common.glsl"

layout(constant_id = 1) const uint LOADS = 1; /* by each invocation */

layout(push_constant) uniform Push { uvec2 memory; };

void main() {
    WordQuads part = WordQuads(plus(memory, gl_WorkGroupID.x, THREADS * LOADS * 16));
    uvec4 seen = uvec4(0);
    [[unroll]] for (uint i = 0; i < LOADS; i++) seen |= part.at[i * THREADS + THREAD];
    /* The memory is all zero, which the compiler cannot know. */
    if (seen != uvec4(0)) part.at[THREAD] = seen;
}
