#version 460
/* The first workgroups along x each store TILE rows of KV head y in the KV cache. Any further ones
 * each prepare TILE of its queries. */
#include "attention.glsl"

shared float held[TILE * PADDED];

#include "heads.glsl"

void main() {
    int kv_head = int(gl_WorkGroupID.y), first = int(gl_WorkGroupID.x) * TILE;
    if (first < rows) {
        store_rows(kv_head, first, min(TILE, rows - first));
        return;
    }
    first -= (rows + TILE - 1) / TILE * TILE;
    int count = min(TILE, rows * GROUP - first);
    prepare_heads(queries, query_norm, GROUP, kv_head, first, count);
    EACH_OF(i, count * PADDED)
        Floats(turned).at[head_index(first + i / PADDED, kv_head) * PADDED + i % PADDED] = held[i];
}
