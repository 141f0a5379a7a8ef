#version 460
/* STEP_KEEP. A thread takes one quad of one head. Workgroups: [query, key or value][row][part]. */
#include "encoder.glsl"

float kept_value(Floats head, uint part, uint row, uint d) {
    const uint PAIRS = HEAD_SIZE / 2;
    if (d >= HEAD_SIZE) return 0;
    float value = head.at[d];
    if (part != VALUES && !is_null(table)) {
        Floats turns = Floats(plus(table, row, 4 * HEAD_SIZE));
        float other = d < PAIRS ? -head.at[d + PAIRS] : head.at[d - PAIRS];
        value = value * turns.at[d % PAIRS] + other * turns.at[PAIRS + d % PAIRS];
    }
    return part == QUERIES ? value * scale : value;
}

void main() {
    uint index = gl_WorkGroupID.x * THREADS + THREAD, head = index / QUADS, quad = index % QUADS;
    uint part = gl_WorkGroupID.z, row = first_row + gl_WorkGroupID.y;
    if (head >= heads) return;
    Floats source = Floats(plus(buffers[part], gl_WorkGroupID.y * heads + head, 4 * HEAD_SIZE));
    vec4 values;
    [[unroll]] for (uint i = 0; i < 4; i++) values[i] = kept_value(source, part, row, 4 * quad + i);
    kept_head(part, head).at[part == VALUES ? row * QUADS + quad : quad * job_rows + row] = values;
}
