/* Attention of a tile of queries to one span of one KV head. */
#pragma once

#include "backends/cpu/executor.h"

/* Positions [from, to); empty if to <= from. */
typedef struct {
    int from, to;
} key_range;

/* A tile's queries, ready for the keys' type. They are of one sequence. With `group` heads for
 * each KV head, query q of the batch is head q % group of row q / group. */
typedef struct {
    const executor *cpu;
    const attend_step *attend;
    const kv_pool *kv;
    const batch_sequence *sequence;
    int head, group;
    int first, count;
    key_range seen; /* by any of them */
    int detour;     /* the least of their rows' */
    key_range keys[TILE_ROWS];
    union {
        float floats[TILE_ROWS * LONGEST_HEAD]; /* [query][head_size] */
        byte_head bytes[TILE_ROWS];
    };
} span_queries;

/* What a span gives each query that sees some of it. */
typedef struct {
    softmax_totals totals[TILE_ROWS];
    float mixed[]; /* [query][padded_size], not yet divided by the sum */
} span_result;

typedef struct {
    float scores[TILE_ROWS * SCORE_STRIDE];
    uint8_t chunk[]; /* as a tree row sees it */
} span_scratch;

static inline bool span_is_seen(key_range keys, int span) {
    return MAX(keys.from, span * SPAN) < MIN(keys.to, (span + 1) * SPAN);
}

void span_attend(const span_queries *tile, int span, span_scratch *scratch, span_result *out);
