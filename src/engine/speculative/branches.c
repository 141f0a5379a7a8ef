#include "engine/speculative/branches.h"

int branches_as_rows(const draft_node *nodes, const int *wanted, int count, int root,
                     batch_row *rows, int *row_nodes) {
    bool needed[MAX_DRAFT_NODES] = {0};
    for (int i = 0; i < count; i++)
        for (int node = wanted[i]; node >= 0; node = nodes[node].parent) needed[node] = true;
    int row_at[MAX_DRAFT_NODES] = {-1}, total = 0;
    for (int node = root; node <= wanted[count - 1]; node++) {
        if (!needed[node]) continue;
        rows[total] =
            (batch_row){nodes[node].token, .parent = node ? row_at[nodes[node].parent] : -1};
        row_nodes[total] = node;
        row_at[node] = total++;
    }
    for (int i = 0; i < count; i++) rows[row_at[wanted[i]]].wants_logits = true;
    return total;
}
