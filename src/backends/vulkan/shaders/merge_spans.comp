#version 460
/* The online softmax: merges this round's spans into the result of head x in row y, first to last,
 * and after the row's last span writes its output. */
#include "attention.glsl"
#include "operand.glsl"

const int AHEAD = 4; /* spans that are loaded together */

shared float held[PADDED_VALUE];

#include "hadamard.glsl"

/* Loads a dimension's weighted sum, the largest score and the sum of the weights. */
vec3 load(int head, int slot, int d) {
    Floats partial = partial_of(head, slot);
    return vec3(partial.at[d], partial.at[PADDED_VALUE], partial.at[PADDED_VALUE + 1]);
}

vec3 merge(vec3 running, vec3 next) {
    float lesser = weight_of(-abs(next.y - running.y));
    bool rises = next.y > running.y;
    vec2 sums = fma(rises ? running.xz : next.xz, vec2(lesser), rises ? next.xz : running.xz);
    return vec3(sums.x, rises ? next.y : running.y, sums.y);
}

/* Leaves the weighted sums in `held`. Returns the largest score and the sum of the weights. */
vec2 merge_round(int head, int first, int last) {
    vec3 total = vec3(0);
    for (int d = int(THREAD); d < PADDED_VALUE; d += int(THREADS)) {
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
    return total.yz;
}

/* A sum of 0 means that the row attends to nothing. */
void finish(float sum) {
    const uint OCTETS = (VALUE_SIZE + 7) / 8;
    uint at = gl_WorkGroupID.y * ATTENDED_WIDTH + gl_WorkGroupID.x * VALUE_SIZE;
    for (uint octet = THREAD; octet < OCTETS; octet += THREADS) {
        vec4 result[2], gate[2];
        if (!is_null(gates)) gate = read_octet(plus(gates, at, 4), VALUE_SIZE, octet);
        [[unroll]] for (uint i = 0; i < 8; i++) {
            float share = is_null(gates) ? 1 : sigmoid(gate[i / 4][i % 4]);
            result[i / 4][i % 4] = sum == 0 ? 0 : held[8 * octet + i] / sum * share;
        }
        write_octet(plus(attended, at, 4), VALUE_SIZE, octet, result);
        if (!is_null(operand))
            operand_write(Handover(operand, uvec2(0), HEADS * VALUE_SIZE, flags & WANTS_FLOATS),
                          gl_WorkGroupID.y, gl_WorkGroupID.x * OCTETS + octet, result);
    }
}

void main() {
    int head = int(gl_WorkGroupID.y * HEADS + gl_WorkGroupID.x);
    Row row = row_at(int(gl_WorkGroupID.y));
    ivec2 own = keys_of(row);
    vec2 totals = vec2(0);
    if (own.x < own.y) {
        int first = own.x / SPAN - round_start(row), last = (own.y - 1) / SPAN - round_start(row);
        if (first >= round_spans || last < 0) return;
        totals = merge_round(head, first, min(last, round_spans - 1));
        if (last >= round_spans) {
            Floats running = partial_of(head, round_spans);
            for (uint d = THREAD; d < PADDED_VALUE; d += THREADS) running.at[d] = held[d];
            if (THREAD < 2) running.at[PADDED_VALUE + THREAD] = totals[THREAD];
            return;
        }
        if (VALUE_TYPE != KV_F16) hadamard(PADDED_VALUE, 1);
    }
    finish( totals.y);
}
