/* Attention of a tile of queries to one span of one KV head. */
#pragma once

#include "backends/cpu/executor.h"

/* Positions [from, to); empty if to <= from. */
typedef struct {
    int from, to;
} key_range;

/* A tile's queries, converted to suit the keys' type. They all belong to one sequence. Under GQA
 * with `ratio` query heads for each KV head, query q of the batch is head q % ratio of row q /
 * ratio. */
typedef struct {
    const executor *cpu;
    const attend_step *attend;
    const kv_pool *kv;
    const batch_sequence *sequence;
    int head, ratio;
    int first, count;
    key_range seen; /* the positions that any of them attends to */
    int detour;     /* the least `detour` of their rows; see row_place */
    key_range keys[TILE_ROWS];
    union {
        float floats[TILE_ROWS * LONGEST_HEAD]; /* [query][key size] */
        byte_head bytes[TILE_ROWS];
    };
} span_queries;

/* A span's partial attention result for each query that attends to any of it. */
typedef struct {
    softmax_totals totals[TILE_ROWS];
    float mixed[]; /* [query][padded value size], not yet divided by the sum */
} span_result;

typedef struct {
    float scores[TILE_ROWS * SCORE_STRIDE];
    uint8_t chunk[]; /* a copy of a page's chunk, as one row of a draft tree sees it */
} span_scratch;

static inline bool span_is_seen(key_range keys, int span) {
    return MAX(keys.from, span * SPAN) < MIN(keys.to, (span + 1) * SPAN);
}

void span_attend(const span_queries *tile, int span, span_scratch *scratch, span_result *out);
