#version 460
/* STEP_CONVOLVE, for one channel of row y in each invocation. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 tables, source, kernels, bases, target;
    uint width, kernels_width, lines, first_line, taps, group;
    bool adds;
};

#include "tables.glsl"

void main() {
    uint channel = gl_WorkGroupID.x * THREADS + THREAD, row = gl_WorkGroupID.y;
    if (channel >= width) return;
    float sum = adds ? Floats(target).at[row * width + channel] : 0;
    int from = int(row);
    for (uint line = first_line; line < first_line + taps && from >= 0; line++) {
        float own = Floats(kernels).at[row * kernels_width + (line * width + channel) / group];
        sum = fma(Floats(bases).at[channel * lines + line] + own,
                  Floats(source).at[from * width + channel], sum);
        from = Tables(tables).rows[from].parent;
    }
    Floats(target).at[row * width + channel] = sum;
}
