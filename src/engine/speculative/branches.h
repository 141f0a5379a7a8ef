/* Turns part of a draft tree into a batch, for a stepwise drafter, which never commits a node. */
#pragma once

#include "engine/speculative/drafter.h"

/* Writes a row for each wanted node and each of its ancestors, from node `root` on: 1 leaves the
 * anchor out. The wanted nodes want logits. Returns the count; row i is node row_nodes[i]. */
int branches_as_rows(const draft_node *nodes, const int *wanted, int count, int root,
                     batch_row *rows, int *row_nodes);
