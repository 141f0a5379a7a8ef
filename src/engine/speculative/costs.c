/* The cost curve is a Kalman filter. A shared machine's speed changes all the time, for all row
 * counts at once, while the curve's shape changes slowly. So one surprising pass shifts the whole
 * curve, and only a lasting difference between row counts changes its shape. */
#include "engine/speculative/costs.h"

#include "base/numbers.h"
#include "engine/context_bucket.h"

#include <math.h>

static const int KNOTS[COST_KNOTS] = {1, 2, 3, 4, 6, 8, 12, 16, 32, COSTED_ROWS};

/* Variances of logarithms. The shape's are for the rise from one knot to the next. */
static const double FIRST_LEVEL = 100, FIRST_SHAPE = 0.04, LEVEL_DRIFT = 4e-4, SHAPE_DRIFT = 4e-6;
static const double JITTER = 3e-3;
/* Errors are clamped to this many standard deviations, since a pass may have been descheduled. */
static const double OUTLIER = 2.5;
static const double FIRST_ROW_COST = 0.11;
/* A restored shape is trusted more than a first guess. But rows that are priced too high would
 * hardly be tried, so it is given up if a pass's logarithm falls short by REFUTING. */
static const double RESTORED_SHAPE = 0.004, REFUTING = 0.4;

static void add_doubt(cost_curve *curve, double level, double shape) {
    for (int i = 0; i < COST_KNOTS; i++)
        for (int j = 0; j < COST_KNOTS; j++) curve->covariance[i][j] += level + shape * MIN(i, j);
}

/* A row costs a little arithmetic, except for the experts that it adds, which must be read. */
static double first_guess(const pass_costs *costs, int rows) {
    double reads = expert_load_reads(&costs->experts, rows);
    return reads + FIRST_ROW_COST * (rows - reads);
}

static bool is_learnt(const cost_curve *curve) { return curve->passes || curve->restored; }

static const cost_curve *nearest_learnt(const pass_costs *costs, int bucket) {
    for (int away = 1; away < COST_BUCKETS; away++)
        for (int other = bucket - away; other <= bucket + away; other += 2 * away)
            if (other >= 0 && other < COST_BUCKETS && is_learnt(&costs->buckets[other]))
                return &costs->buckets[other];
    return NULL;
}

cost_curve *costs_at(pass_costs *costs, int context) {
    int bucket = context_bucket(context, COST_BUCKETS);
    cost_curve *curve = &costs->buckets[bucket];
    if (is_learnt(curve)) return curve;
    const cost_curve *near = nearest_learnt(costs, bucket);
    *curve = (cost_curve){0};
    for (int i = 0; i < COST_KNOTS; i++)
        curve->mean[i] = near ? near->mean[i] : log(first_guess(costs, KNOTS[i]));
    add_doubt(curve, FIRST_LEVEL, FIRST_SHAPE);
    return curve;
}

/* Returns the knot at the start of a row count's segment. *along is the fraction of the way to the
 * next knot. */
static int segment_of(int rows, double *along) {
    int knot = 0;
    while (knot < COST_KNOTS - 2 && rows >= KNOTS[knot + 1]) knot++;
    *along = log((double)rows / KNOTS[knot]) / log((double)KNOTS[knot + 1] / KNOTS[knot]);
    return knot;
}

void costs_predict(const cost_curve *curve, float seconds[COSTED_ROWS + 1]) {
    /* Extra rows are priced a little above their mean cost, so that a draft that would only break
     * even is left out. They are never priced as free, since they also take time to sample. */
    static const float MARKUP = 1.06F, LEAST_ROW_COST = 0.02F;
    seconds[1] = (float)exp(curve->mean[0]);
    for (int knot = 1; knot < COST_KNOTS; knot++) {
        int from = KNOTS[knot - 1];
        float price = seconds[1] + MARKUP * ((float)exp(curve->mean[knot]) - seconds[1]);
        float rise = (price - seconds[from]) / (float)(KNOTS[knot] - from);
        for (int rows = from + 1; rows <= KNOTS[knot]; rows++)
            seconds[rows] = seconds[rows - 1] + fmaxf(rise, LEAST_ROW_COST * seconds[1]);
    }
}

void costs_learn(const pass_costs *costs, cost_curve *curve, int rows, double seconds) {
    add_doubt(curve, LEVEL_DRIFT, SHAPE_DRIFT);
    double along, spread[COST_KNOTS];
    int knot = segment_of(rows, &along);
    for (int i = 0; i < COST_KNOTS; i++)
        spread[i] =
            (1 - along) * curve->covariance[i][knot] + along * curve->covariance[i][knot + 1];
    double variance = (1 - along) * spread[knot] + along * spread[knot + 1] + JITTER;
    double expected = (1 - along) * curve->mean[knot] + along * curve->mean[knot + 1];
    double surprise = log(fmax(seconds, 1e-9)) - expected;
    if (curve->unchecked && curve->passes && rows > 1) curve->unchecked--;
    if (curve->restored && curve->passes && rows > 1 && surprise < -REFUTING) {
        curve->restored = false;
        add_doubt(curve, 0, FIRST_SHAPE);
        for (int i = 1; i < COST_KNOTS; i++)
            curve->mean[i] = curve->mean[0] + log(first_guess(costs, KNOTS[i]));
        return;
    }
    surprise = copysign(fmin(fabs(surprise), OUTLIER * sqrt(variance)), surprise);
    for (int i = 0; i < COST_KNOTS; i++) {
        curve->mean[i] += spread[i] / variance * surprise;
        for (int j = 0; j < COST_KNOTS; j++)
            curve->covariance[i][j] -= spread[i] * spread[j] / variance;
    }
    curve->passes++;
}

/* For each curve: whether it is learnt, and then the rise from each knot to the next. */
void costs_save(const pass_costs *costs, double numbers[COST_NUMBERS]) {
    for (const cost_curve *curve = costs->buckets; curve < costs->buckets + COST_BUCKETS; curve++) {
        *numbers++ = is_learnt(curve);
        for (int i = 1; i < COST_KNOTS; i++) *numbers++ = curve->mean[i] - curve->mean[i - 1];
    }
}

/* A pass takes no less time than one row does, and no more than its rows would one by one. */
void costs_restore(pass_costs *costs, const double numbers[COST_NUMBERS]) {
    for (int bucket = 0; bucket < COST_BUCKETS; bucket++, numbers += COST_KNOTS) {
        if (numbers[0] != 1) continue;
        cost_curve *curve = &costs->buckets[bucket];
        *curve = (cost_curve){.restored = true, .unchecked = 2};
        for (int i = 1; i < COST_KNOTS; i++)
            curve->mean[i] = fmin(fmax(curve->mean[i - 1] + numbers[i], 0), log(KNOTS[i]));
        add_doubt(curve, FIRST_LEVEL, RESTORED_SHAPE);
    }
}
