#version 460
/* Moves the wanted rows of a buffer to its front. An invocation goes down one column, so it never
 * overwrites what is still to be read. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 tables, values;
    uint width, rows;
};

#include "tables.glsl"

void main() {
    uint column = gl_WorkGroupID.x * THREADS + THREAD;
    if (column >= width) return;
    for (uint row = 0; row < rows; row++)
        Floats(values).at[row * width + column] =
            Floats(values).at[Tables(tables).wanted[row] * width + column];
}
