/* Turns parts of draft trees into a batch, for a stepwise drafter, which never commits a node. */
#pragma once

#include "engine/speculative/drafter.h"

/* Adds a row for each of the query's nodes and each of their ancestors, from node `root` on: 1
 * leaves the anchor out. The query's nodes want logits. The rows go from rows[first] on, belong to
 * the batch's `sequence`, and row i is node row_nodes[i]. Returns where they end. */
int branches_as_rows(const draft_query *query, int root, int sequence, batch_row *rows, int first,
                     int *row_nodes);
