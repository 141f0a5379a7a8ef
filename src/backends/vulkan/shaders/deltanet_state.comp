#version 460
/* DeltaNet's recurrence. A workgroup takes slab x of a state through the rows of the batch's
 * sequence y, or in a commit through the accepted path at layer y. The slab stays in registers, and
 * four invocations share a column. */
#include "deltanet.glsl"

layout(constant_id = 7) const bool COMMITS = false;

const int QUADS = PADDED_KEY / 16; /* of one invocation; there are 4 * SLAB_COLUMNS */

#define EACH_QUAD(i) [[unroll]] for (int i = 0; i < QUADS; i++)

vec4 state[QUADS];
Row own; /* a row of the sequence */
uint at_layer;
int head, column;

FloatQuads slab() {
    return FloatQuads(plus(state_of(own, at_layer), gl_WorkGroupID.x, SLAB * 4));
}

float column_sum(vec4 parts) {
    float sum = (parts.x + parts.y) + (parts.z + parts.w);
    sum += subgroupShuffleXor(sum, 1);
    return sum + subgroupShuffleXor(sum, 2);
}

/* Returns the column's output. */
float advance(int index) {
    uvec2 entry = entry_of(own, index, at_layer);
    int key_head = TILED ? head % KEY_HEADS : head / (VALUE_HEADS / KEY_HEADS);
    uint query_at = key_head * PADDED_KEY / 4 + (THREAD & 3);
    uint key_at = query_at + KEY_HEADS * PADDED_KEY / 4;
    float value = Floats(entry).at[VALUES_AT + head * VALUE_SIZE + min(column, VALUE_SIZE - 1)];
    float decay = Floats(entry).at[GATES_AT + 2 * head];
    float beta = Floats(entry).at[GATES_AT + 2 * head + 1];
    vec4 key[QUADS], recalled = vec4(0), result = vec4(0);
    EACH_QUAD(i) {
        key[i] = FloatQuads(entry).at[key_at + 4 * i];
        recalled = fma(state[i], key[i], recalled);
    }
    float change = (value - decay * column_sum(recalled)) * beta;
    EACH_QUAD(i) {
        state[i] = fma(key[i], vec4(change), decay * state[i]);
        result = fma(state[i], FloatQuads(entry).at[query_at + 4 * i], result);
    }
    return column_sum(result);
}

/* The committed slab, advanced along the row's path to just before `end`. */
void replay(Row row, int end) {
    EACH_QUAD(i) state[i] = own.committed == 0 ? vec4(0) : slab().at[i * THREADS + THREAD];
    for (int position = own.committed; position < end; position++)
        advance(ancestor_of(row, position));
}

/* Commits the slab, and this workgroup's share of the channels that later rows will convolve. */
void keep(Row tip) {
    EACH_QUAD(i) slab().at[i * THREADS + THREAD] = state[i];
    for (int at = max(tip.committed, tip.position + 2 - TAPS); at <= tip.position; at++) {
        int index = ancestor_of(tip, at);
        Floats channels = Floats(COMMITS ? plus(entry_of(tip, index, at_layer), ENTRY * 4)
                                         : plus(mixed, index, CHANNELS * 4));
        for (uint i = gl_WorkGroupID.x * THREADS + THREAD; i < CHANNELS;
             i += VALUE_HEADS * SLABS * THREADS)
            Floats(history_of(tip, at_layer, at)).at[i] = channels.at[i];
    }
}

void main() {
    head = int(gl_WorkGroupID.x) / SLABS;
    column = int(gl_WorkGroupID.x) % SLABS * SLAB_COLUMNS + int(THREAD / 4);
    at_layer = COMMITS ? gl_WorkGroupID.y : layer;
    own = row_at(Tables(tables).runs[COMMITS ? 0 : gl_WorkGroupID.y]);
    if (COMMITS) {
        replay(own, own.position + 1);
        keep(own);
        return;
    }
    for (int index = own.first; index < own.end; index++) {
        if (index == own.first || own.tape >= 0 && Tables(tables).rows[index].parent != index - 1) {
            Row row = row_at(index);
            replay(row, row.position);
        }
        float result = advance(index);
        if ((THREAD & 3) == 0 && column < VALUE_SIZE)
            Floats(recurred).at[(index * VALUE_HEADS + head) * VALUE_SIZE + column] = result;
    }
    if (own.tape < 0) keep(row_at(own.end - 1));
}
