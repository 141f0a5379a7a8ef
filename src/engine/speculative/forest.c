#include "engine/speculative/forest.h"

static float next_score(const draft_tree *tree) {
    return tree->size < tree->count ? tree->nodes[tree->size].score : 0;
}

/* Gives a row to the likeliest node that has none, and returns its score, or 0 if there is none. */
static float add_row(draft_forest *forest) {
    draft_tree *best = NULL;
    float score = 0;
    for (int i = 0; i < forest->count; i++) {
        if (next_score(forest->trees[i]) <= score) continue;
        best = forest->trees[i];
        score = next_score(best);
    }
    if (best) best->size++;
    return score;
}

void forest_cut_at(draft_forest *forest, int draft_rows) {
    for (int i = 0; i < forest->count; i++) forest->trees[i]->size = 1;
    for (int added = 0; added < draft_rows && forest->plain_rows + added < COSTED_ROWS; added++)
        add_row(forest);
}

forest_cut forest_cut_best(draft_forest *forest, float spent) {
    forest_cut_at(forest, 0);
    float tokens = (float)forest->plain_rows;
    forest_cut best = {0, tokens / (forest_steps(forest, 0) + spent)};
    for (int rows = 1; forest->plain_rows + rows <= COSTED_ROWS; rows++) {
        float score = add_row(forest);
        if (score == 0) break;
        tokens += score;
        float speed = tokens / (forest_steps(forest, rows) + spent);
        if (speed > best.speed) best = (forest_cut){rows, speed};
    }
    forest_cut_at(forest, best.draft_rows);
    return best;
}
