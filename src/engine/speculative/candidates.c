#include "engine/speculative/candidates.h"

#include <math.h>

/* Logits more than this far below the best hold too little probability to matter for drafting. */
static const float NEGLIGIBLE = 9;

void candidates_from_logits(scores *row, const float *logits, candidates *out) {
    bough_error ignored;
    scored_token top[MAX_CANDIDATES];
    out->count = scores_load(row, logits, &ignored) ? scores_top(row, MAX_CANDIDATES, top) : 0;
    if (!out->count) return;
    float best = top[0].value, mass = (float)scores_mass(row, best, 1, best - NEGLIGIBLE);
    for (int i = 0; i < out->count; i++) {
        out->items[i].token = top[i].token;
        out->items[i].probability = expf(top[i].value - best) / mass;
    }
}
