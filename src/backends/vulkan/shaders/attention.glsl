/* What the three kernels of STEP_ATTEND share: see attend.c. */
#include "common.glsl"

layout(push_constant) uniform Push {
    uvec2 tables, queries, keys, values, query_norm, key_norm, gates, attended;
    uvec2 operand; /* see operand.glsl */
    /* [MAX_BATCH_ROWS][head][PADDED_KEY]: the queries after RoPE, converted to suit the keys' type.
     * The spans' results follow, as [row][head][round_spans + 1][PARTIAL]. */
    uvec2 turned;
    uint layer_at, ring_pages;
    int rotation_at; /* the group's cosines and sines, among a row's rotations */
    int window, first_key;
    uint flags;
    float epsilon, score_scale;
    int round_spans, round, round_at, rows;
};

#include "kv.glsl"

layout(constant_id = 6) const int RATIO = 1; /* query heads for each KV head (GQA) */
layout(constant_id = 7) const int PAIRS = 0; /* pairs of dimensions that RoPE rotates */
layout(constant_id = 8) const int TILE = 1;  /* heads that a workgroup holds */
/* Floats from one row of a buffer to the next. The gates have the width of ATTENDED. */
layout(constant_id = 10) const int QUERY_WIDTH = 32;
layout(constant_id = 11) const int KEY_WIDTH = 32;
layout(constant_id = 12) const int VALUE_WIDTH = 32;
layout(constant_id = 13) const int ATTENDED_WIDTH = 32;

const uint ROTATED = 1, TWO_WAY = 2, WANTS_FLOATS = 4;
const int HEADS = KV_HEADS * RATIO;
const int SPAN = 256;
/* A span's result: the weighted sum of values, the largest score and the sum of the weights. */
const int PARTIAL = PADDED_VALUE + 4;

/* Query q of a KV head is head q % RATIO of those that share it, in row q / RATIO. */
int head_index(int query, int kv_head) {
    return query / RATIO * HEADS + kv_head * RATIO + query % RATIO;
}

/* The positions [x, y) that a row sees. */
ivec2 keys_of(Row row) {
    int end = (flags & TWO_WAY) != 0 ? row.committed + row.end - row.first : row.position + 1;
    if (window == 0) return ivec2(first_key, end);
    return ivec2(max(row.position + 1 - window, first_key), min(end, row.position + window));
}

/* The first span of this round, for the row's sequence. */
int round_start(Row row) {
    return (window == 0 ? 0 : max(row.committed + 1 - window, 0) / SPAN) + round * round_spans;
}

/* Slot `round_spans` has the merged result of the earlier rounds. */
Floats partial_of(int head, int slot) {
    uvec2 partials = plus(turned, MAX_BATCH_ROWS * HEADS * PADDED_KEY * 4);
    return Floats(plus(partials, uint(head * (round_spans + 1) + slot), PARTIAL * 4));
}

/* e^x for x <= 0. Flushing to 0 below e^-60 keeps later products from being subnormal. */
float weight_of(float x) { return x < -60 ? 0 : exp(x); }
