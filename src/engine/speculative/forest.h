/* The draft trees of one pass, which compete for its rows. */
#pragma once

#include "engine/speculative/costs.h"
#include "engine/speculative/tree.h"

typedef struct {
    draft_tree *trees[COSTED_ROWS];
    int count;
    int plain_rows;                 /* the pass's rows without drafts */
    float seconds[COSTED_ROWS + 1]; /* the price of a pass, by its rows */
    double (*clock)(void);
} draft_forest;

typedef struct {
    int draft_rows;
    float speed; /* expected tokens in the time of one plain decode step */
} forest_cut;

/* Sets each tree's `size` so that the pass promises the most speed, given that drafting has taken
 * `spent` decode steps. */
forest_cut forest_cut_best(draft_forest *forest, float spent);
/* Sets the sizes so that the likeliest nodes, up to this many beside the anchors, get rows. */
void forest_cut_at(draft_forest *forest, int draft_rows);

/* The time of the pass with this many draft rows, in decode steps. */
static inline float forest_steps(const draft_forest *forest, int draft_rows) {
    return forest->seconds[forest->plain_rows + draft_rows] / forest->seconds[1];
}
