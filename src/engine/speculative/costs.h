/* What a pass of n rows costs on this machine, learnt from the passes that run anyway. */
#pragma once

#include "engine/speculative/expert_load.h"

enum { COSTED_ROWS = 64, COST_KNOTS = 10, COST_BUCKETS = 10 };

/* A Gaussian estimate of the logarithm of a pass's seconds, at a few row counts ("knots"). */
typedef struct {
    double mean[COST_KNOTS], covariance[COST_KNOTS][COST_KNOTS];
    int passes;
    bool restored; /* from an earlier process */
    int unchecked; /* passes with drafts that are still owed to checking a restored shape */
} cost_curve;

/* A curve for each doubling of the context. Start from {0}, with `experts` set. */
typedef struct {
    expert_load experts;
    cost_curve buckets[COST_BUCKETS];
} pass_costs;

/* `context` is the mean length of a pass's sequences. A new curve starts from its neighbour's. */
cost_curve *costs_at(pass_costs *costs, int context);
/* Fills in seconds[n] for n from 1 to COSTED_ROWS, in increasing order. Until the curve has learnt
 * from a pass, only their ratios are meaningful. */
void costs_predict(const cost_curve *curve, float seconds[COSTED_ROWS + 1]);
void costs_learn(const pass_costs *costs, cost_curve *curve, int rows, double seconds);

/* The curves' shapes are kept for the next start, but not their level. */
enum { COST_NUMBERS = COST_BUCKETS * COST_KNOTS };
void costs_save(const pass_costs *costs, double numbers[COST_NUMBERS]);
void costs_restore(pass_costs *costs, const double numbers[COST_NUMBERS]);
