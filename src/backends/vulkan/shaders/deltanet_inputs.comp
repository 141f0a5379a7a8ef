#version 460
/* One subgroup writes head x of row y's entry. Heads are numbered across queries, keys and
 * values. */
#include "deltanet.glsl"

const float UNIT_EPSILON = 1e-6; /* for the L2 norm; fixed by the model, not by its config */

uvec2 sources[TAPS]; /* the channels at each tap; null before the sequence's start */

void find_sources(Row row) {
    [[unroll]] for (int tap = 0; tap < TAPS; tap++) {
        int position = row.position - (TAPS - 1 - tap);
        sources[tap] = position < 0 ? uvec2(0)
                       : position < row.committed ? history_of(row, layer, position)
                       : plus(mixed, ancestor_of(row, position), CHANNELS * 4);
    }
}

float convolve(int channel) {
    float sum = 0;
    [[unroll]] for (int tap = 0; tap < TAPS; tap++)
        if (!is_null(sources[tap]))
            sum = fma(Floats(convolution).at[tap * CHANNELS + channel],
                      Floats(sources[tap]).at[channel], sum);
    return silu(sum);
}

/* A series is used for small e, because a device's logarithm is imprecise near 1. */
float softplus(float x) {
    float e = exp(min(x, 20));
    return x > 20 ? x : e < 0.02 ? e * (1 - e * (0.5 - e / 3)) : log(1 + e);
}

void main() {
    int head = int(gl_WorkGroupID.x), index = int(gl_WorkGroupID.y);
    int value_head = head - 2 * KEY_HEADS, size = value_head < 0 ? KEY_SIZE : VALUE_SIZE;
    int before = max(value_head, 0) * VALUE_SIZE, unit_heads = min(head, 2 * KEY_HEADS);
    int channel = unit_heads * KEY_SIZE + before, at = unit_heads * PADDED_KEY + before;
    Row row = row_at(index);
    Floats entry = Floats(entry_of(row, index, layer));
    find_sources(row);
    float squares = 0;
    for (int i = int(THREAD); i < size; i += int(THREADS)) {
        float x = convolve(channel + i);
        squares = fma(x, x, squares);
        entry.at[at + i] = x;
        if (row.tape >= 0)
            entry.at[ENTRY + channel + i] = Floats(sources[TAPS - 1]).at[channel + i];
    }
    if (value_head < 0) {
        float scale = inversesqrt(subgroupAdd(squares) + UNIT_EPSILON);
        if (head < KEY_HEADS) scale *= inversesqrt(float(KEY_SIZE));
        for (int i = int(THREAD); i < PADDED_KEY; i += int(THREADS))
            entry.at[at + i] = i < KEY_SIZE ? entry.at[at + i] * scale : 0;
    } else if (THREAD == 0) {
        int own = index * VALUE_HEADS + value_head;
        float x = Floats(decays).at[own] + Floats(rate_biases).at[value_head];
        entry.at[GATES_AT + 2 * value_head] = exp(Floats(rates).at[value_head] * softplus(x));
        entry.at[GATES_AT + 2 * value_head + 1] = sigmoid(Floats(betas).at[own]);
    }
}
