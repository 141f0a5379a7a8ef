/* A working copy of one row of logits, with the maximum ("peak") of each block of them. A search of
 * the vocabulary looks only inside the few blocks whose peak is high enough. */
#pragma once

#include "plan/backend.h"

enum { SCORE_BLOCK = 64 };

typedef struct {
    float *values; /* [blocks * SCORE_BLOCK]; -INFINITY rules a token out, and pads the end */
    float *peaks;  /* [blocks] */
    float *masses; /* [blocks]; scratch */
    int count, blocks;
    struct pool *workers; /* may be NULL */
} scores;

typedef struct {
    bough_token token;
    float value;
} scored_token;

bool scores_open(scores *row, int count, bough_error *error);
void scores_close(scores *row);
/* Lets the back end's threads, if it offers any, share the work on a long row. From then on, only
 * the thread that calls the back end may use the row. */
void scores_share(scores *row, const backend *device);

/* Copies `count` logits. Fails if one is NaN or infinite. */
bool scores_load(scores *row, const float *logits, bough_error *error);
void scores_set(scores *row, bough_token token, float value);
/* Rules out each token whose byte in allowed[blocks * SCORE_BLOCK] is 0. */
void scores_keep(scores *row, const uint8_t *allowed);

/* In this and scores_top, the lower id wins a tie. If all tokens are ruled out, the best value is
 * -INFINITY. */
scored_token scores_best(const scores *row);
/* Writes up to `wanted` (at least 1) tokens that are not ruled out, best first; counts them. */
int scores_top(const scores *row, int wanted, scored_token *out);

/* The sum of exp((value - best) / temperature) over the values of at least `floor`, to about one
 * part in a million. `best` is the highest value. */
double scores_mass(const scores *row, float best, float temperature, float floor);
/* What to subtract from a value to get its log-probability. */
double scores_log_total(const scores *row);
