/* Decides whether the drafter is worth running, and how deep it should draft. */
#pragma once

#include "engine/speculative/tree.h"

enum { WORTH_BUCKETS = 4 };

/* What a pass would cost and yield without this tree's drafts. */
typedef struct {
    const float *seconds; /* by the number of rows, up to `max_rows` */
    int rows, max_rows;
    float tokens;
    double (*clock)(void);
} pass_outlook;

/* Start from {0}. Times are measured in plain decode steps, so that they stay valid when the
 * machine's speed changes. */
typedef struct {
    /* The logarithm of the speed-up that the drafter has recently added to prompt lookup's, in
     * buckets by the size of prompt lookup's own speed-up. A bucket with few tries is assumed to
     * pay off. */
    float worth[WORTH_BUCKETS];
    int tries[WORTH_BUCKETS];
    float allowance;  /* time that may still be spent on probing a drafter that does not pay */
    float ask_cost;   /* the time of one call of a stepwise drafter */
    float top_chance; /* the mean probability that its best candidate is accepted */
    float shallow;    /* the share of recent trees that a short block would have served */
} drafter_policy;

/* Adds the drafter's candidates to a tree that prompt lookup has grown, unless they would not pay
 * off. */
bool drafter_policy_extend(drafter_policy *policy, drafter *draft_model, draft_tree *tree,
                           const pass_outlook *outlook, bough_error *error);
