/* Decides whether the drafter is worth running, and how deep it should draft. Each run of its
 * network serves all the trees of a pass. */
#pragma once

#include "engine/speculative/forest.h"

enum { WORTH_BUCKETS = 4 };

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
    float shallow;    /* the share of recent passes that a short block would have served */
} drafter_policy;

/* Adds the drafter's candidates to the trees that prompt lookup has grown, unless they would not
 * pay off. */
bool drafter_policy_extend(drafter_policy *policy, drafter *draft_model, draft_forest *forest,
                           bough_error *error);

/* What is kept for the next start. A restored policy still tries the drafter in every bucket. */
enum { POLICY_NUMBERS = WORTH_BUCKETS + 3 };
void drafter_policy_save(const drafter_policy *policy, double numbers[POLICY_NUMBERS]);
void drafter_policy_restore(drafter_policy *policy, const double numbers[POLICY_NUMBERS]);
