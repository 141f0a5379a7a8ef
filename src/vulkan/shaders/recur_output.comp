#version 460
/* One subgroup finishes head x of row y: out = norm(out) * silu(gate). */
#include "recur.glsl"

void main() {
    uint head = gl_WorkGroupID.y * VALUE_HEADS + gl_WorkGroupID.x;
    Floats result = Floats(plus(recurred, head, VALUE_SIZE * 4));
    Floats gate = Floats(plus(gates, head, VALUE_SIZE * 4));
    float squares = 0;
    for (uint i = THREAD; i < VALUE_SIZE; i += THREADS)
        squares = fma(result.at[i], result.at[i], squares);
    float scale = inversesqrt(subgroupAdd(squares) / VALUE_SIZE + epsilon);
    for (uint i = THREAD; i < VALUE_SIZE; i += THREADS)
        result.at[i] = result.at[i] * scale * Floats(norm).at[i] * silu(gate.at[i]);
}
