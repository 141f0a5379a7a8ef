/* A KV group is the attention layers of a plan that have one shape, window, RoPE and scale. Each
 * attention step names its group, and a plan may have any mix of groups, or none. */
#pragma once

#include "plan/batch.h"
#include "plan/kv_type.h"

enum { MAX_KV_GROUPS = 8 };

/* 1 + an index into the plan's RoPEs, so that a zeroed field means "none". */
typedef int rope_id;

/* A layer's heads stand side by side at the start of each buffer's row. QUERY and KEY have heads of
 * key_size; VALUE, ATTEND_GATE and ATTENDED have heads of value_size. */
typedef struct {
    int layers;
    int heads, kv_heads; /* kv_heads divides heads */
    int key_size, value_size;
    int window;   /* a row sees this many positions, its own included; 0: all of them */
    bool in_ring; /* with a window: keys and values are in the sequence's state, not in pages */
    rope_id rope;
    float scale; /* of the scores */
} kv_group;

/* Query heads for each KV head, under grouped-query attention (GQA). */
static inline int kv_group_ratio(const kv_group *group) { return group->heads / group->kv_heads; }

/* The pages in a sequence's ring buffer, or 0 if the group has none. The ring has room for a batch
 * beside the window, since a pass stores all its rows before the first of them reads its window. */
static inline int kv_group_ring_pages(const kv_group *group) {
    return group->in_ring ? DIVIDE_UP(group->window + MAX_BATCH_ROWS, PAGE_TOKENS) + 1 : 0;
}
