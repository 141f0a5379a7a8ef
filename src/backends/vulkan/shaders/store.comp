#version 460
/* The first workgroups along x each store TILE rows of KV head y in the KV cache. Any further ones
 * each prepare TILE of its queries. */
#include "attention.glsl"

shared float held[TILE * LONGER_HEAD];

#include "heads.glsl"

void main() {
    int kv_head = int(gl_WorkGroupID.y), first = int(gl_WorkGroupID.x) * TILE;
    if (first < rows) {
        store_rows(kv_head, first, min(TILE, rows - first));
        return;
    }
    first -= (rows + TILE - 1) / TILE * TILE;
    int count = min(TILE, rows * RATIO - first);
    prepare_heads(queries, QUERY_WIDTH, query_norm, RATIO, kv_head, first, count);
    EACH_OF(i, count * PADDED_KEY) {
        int head = head_index(first + i / PADDED_KEY, kv_head);
        Floats(turned).at[head * PADDED_KEY + i % PADDED_KEY] = held[i];
    }
}
