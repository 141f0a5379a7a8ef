#include "engine/speculative/branches.h"

int branches_as_rows(const draft_query *query, int root, int sequence, batch_row *rows, int first,
                     int *row_nodes) {
    const draft_node *nodes = query->nodes;
    int last = query->first + query->count - 1;
    bool needed[MAX_DRAFT_NODES] = {0};
    for (int wanted = query->first; wanted <= last; wanted++)
        for (int node = wanted; node >= 0; node = nodes[node].parent) needed[node] = true;
    int row_at[MAX_DRAFT_NODES] = {-1}, end = first;
    for (int node = root; node <= last; node++) {
        if (!needed[node]) continue;
        rows[end] = (batch_row){nodes[node].token, sequence, node ? row_at[nodes[node].parent] : -1,
                                .wants_logits = node >= query->first};
        row_nodes[end] = node;
        row_at[node] = end++;
    }
    return end;
}
