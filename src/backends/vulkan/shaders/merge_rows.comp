#version 460
/* STEP_MERGE, in two dispatches, since the means overwrite rows that others gather. A thread takes
 * one channel. Workgroups: [merged row][part]. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 unmerged, merged, means;
    uint width, parts;
    bool interleaved, averages;
};

void main() {
    uint c = gl_WorkGroupID.x * THREADS + THREAD, row = gl_WorkGroupID.y;
    if (c >= width) return;
    Floats from = Floats(plus(unmerged, row, 4 * parts * width));
    Floats joined = Floats(plus(merged, row, 4 * parts * width));
    float sum = 0;
    for (uint k = 0; k < parts; k++) {
        uint place = interleaved ? c * parts + k : k * width + c;
        if (averages)
            sum += joined.at[place];
        else
            joined.at[place] = from.at[k * width + c];
    }
    if (averages) Floats(plus(means, row, 4 * width)).at[c] = sum / float(parts);
}
