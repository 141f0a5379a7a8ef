/* Whether the drafter's network is worth running, and how deep it should go. */
#pragma once

#include "engine/speculative/tree.h"

enum { WORTH_BUCKETS = 4 };

/* What a pass would cost and yield without this tree's guesses. */
typedef struct {
    const float *seconds; /* by the number of rows, up to `max_rows` */
    int rows, max_rows;
    float tokens;
    double (*clock)(void);
} pass_outlook;

/* Start from {0}. Times are in plain steps, so that they hold when the machine's speed swings. */
typedef struct {
    /* The logarithm of the speed-up that the network has lately added to look-up's, by how large
     * that was; hope, until it has been tried. */
    float worth[WORTH_BUCKETS];
    int tries[WORTH_BUCKETS];
    float allowance;  /* time that may yet be lost on trying a network that has not paid */
    float ask_cost;   /* of one call of a stepwise network */
    float top_chance; /* of its best candidate */
    float shallow;    /* the share of recent trees that a short block would have served */
} drafter_policy;

/* Adds the network's guesses to a tree that look-up has grown, unless they would not pay. */
bool drafter_policy_extend(drafter_policy *policy, drafter *draft_model, draft_tree *tree,
                           const pass_outlook *outlook, bough_error *error);
