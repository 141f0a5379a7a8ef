#version 460
/* Folds this round's spans into the result of head x in row y, first to last, and after the row's
 * last span writes its output. */
#include "attention.glsl"

const int AHEAD = 4; /* spans that are loaded together */

shared float held[PADDED];

#include "hadamard.glsl"

/* A dimension's mixed value, the largest score and the sum of the weights. */
vec3 load(int head, int slot, int d) {
    Floats partial = partial_of(head, slot);
    return vec3(partial.at[d], partial.at[PADDED], partial.at[PADDED + 1]);
}

vec3 merge(vec3 running, vec3 next) {
    float lesser = weight_of(-abs(next.y - running.y));
    bool rises = next.y > running.y;
    vec2 sums = fma(rises ? running.xz : next.xz, vec2(lesser), rises ? next.xz : running.xz);
    return vec3(sums.x, rises ? next.y : running.y, sums.y);
}

void main() {
    int head = int(gl_WorkGroupID.y * HEADS + gl_WorkGroupID.x);
    Row row = row_at(int(gl_WorkGroupID.y));
    ivec2 own = keys_of(row);
    if (own.x >= own.y) {
        for (uint d = THREAD; d < HEAD_SIZE; d += THREADS)
            Floats(attended).at[head * HEAD_SIZE + d] = 0;
        return;
    }
    int first = own.x / SPAN - round_start(row), end = (own.y - 1) / SPAN + 1 - round_start(row);
    if (first >= round_spans || end <= 0) return;

    vec3 total = vec3(0);
    int last = min(end, round_spans) - 1;
    for (int d = int(THREAD); d < PADDED; d += int(THREADS)) {
        total = load(head, first < 0 ? round_spans : first, d);
        for (int slot = max(first + 1, 0); slot <= last; slot += AHEAD) {
            vec3 next[AHEAD];
            [[unroll]] for (int i = 0; i < AHEAD; i++) next[i] = load(head, min(slot + i, last), d);
            [[unroll]] for (int i = 0; i < AHEAD; i++)
                if (slot + i <= last) total = merge(total, next[i]);
        }
        held[d] = total.x;
    }
    barrier();
    if (end > round_spans) {
        Floats running = partial_of(head, round_spans);
        for (uint d = THREAD; d < PADDED; d += THREADS) running.at[d] = held[d];
        if (THREAD == 0) {
            running.at[PADDED] = total.y;
            running.at[PADDED + 1] = total.z;
        }
        return;
    }
    if (VALUE_TYPE != KV_F16) hadamard(1);
    for (uint d = THREAD; d < HEAD_SIZE; d += THREADS) {
        uint at = head * HEAD_SIZE + d;
        Floats(attended).at[at] =
            held[d] / total.z * (is_null(gates) ? 1 : sigmoid(Floats(gates).at[at]));
    }
}
