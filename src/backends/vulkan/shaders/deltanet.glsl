/* What the kernels of STEP_DELTANET share: see deltanet.c. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 tables, mixed, decays, betas, gates, recurred;
    uvec2 convolution, rates, rate_biases, norm;
    uvec2 entries; /* [row][ENTRY], for settled rows */
    uvec2 tape;    /* [taped row][layer][TAPED] */
    uvec2 operand; /* see operand.glsl */
    uint state_offset, layer, layers, wants_floats;
    float epsilon;
};

#include "tables.glsl"

layout(constant_id = 1) const int KEY_HEADS = 1;
layout(constant_id = 2) const int VALUE_HEADS = 1;
layout(constant_id = 3) const int KEY_SIZE = 16;
layout(constant_id = 4) const int VALUE_SIZE = 16;
layout(constant_id = 5) const int TAPS = 2;
layout(constant_id = 6) const bool TILED = false;

const int PADDED_KEY = (KEY_SIZE + 15) / 16 * 16;
const int CHANNELS = 2 * KEY_HEADS * KEY_SIZE + VALUE_HEADS * VALUE_SIZE;

/* A row's entry, in floats: its queries and keys, each padded; its values; each head's decay and
 * beta. On the tape, the channels before the convolution follow. */
const int VALUES_AT = 2 * KEY_HEADS * PADDED_KEY;
const int GATES_AT = VALUES_AT + VALUE_HEADS * VALUE_SIZE;
const int ENTRY = (GATES_AT + 2 * VALUE_HEADS + 3) / 4 * 4;
const int TAPED = ENTRY + (CHANNELS + 3) / 4 * 4;

/* A layer's state: each value head's slabs, then the channels of the last TAPS - 1 positions. */
const int SLAB_COLUMNS = 32;
const int SLABS = (VALUE_SIZE + SLAB_COLUMNS - 1) / SLAB_COLUMNS;
const int SLAB = PADDED_KEY * SLAB_COLUMNS;
const int HISTORY_AT = VALUE_HEADS * SLABS * SLAB;
const int LAYER_STATE = HISTORY_AT + ((TAPS - 1) * CHANNELS + 63) / 64 * 64;

/* `any` is a row of the same sequence. The address is valid for any index: see common.glsl. */
uvec2 entry_of(Row any, int index, uint at_layer) {
    index = clamp(index, any.first, any.end - 1);
    uvec2 taped = plus(tape, (any.tape + index - any.first) * layers + at_layer, TAPED * 4);
    return mix(taped, plus(entries, index, ENTRY * 4), bvec2(any.tape < 0));
}

uvec2 state_of(Row row, uint at_layer) {
    return plus(plus(row.state, state_offset), at_layer, LAYER_STATE * 4);
}

uvec2 history_of(Row row, uint at_layer, int position) {
    return plus(state_of(row, at_layer), (HISTORY_AT + position % (TAPS - 1) * CHANNELS) * 4);
}
