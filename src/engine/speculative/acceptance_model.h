/* Predicts the probability that a draft token is accepted, given that its parent was. It is an
 * online logistic regression, which learns from every candidate whose outcome a pass reveals. */
#pragma once

#include <stdbool.h>

/* Who proposed a candidate. Each case has weights of its own. */
typedef enum {
    BY_LOOKUP,         /* by prompt lookup, and the drafter was not asked */
    BY_LOOKUP_DOUBTED, /* by prompt lookup, and the drafter did not propose it */
    BY_DRAFTER,
    BY_BOTH,
    /* These three apply where the grammar has a forecast. */
    BY_GRAMMAR,
    BY_GRAMMAR_SECONDED, /* and also by prompt lookup or the drafter */
    AGAINST_GRAMMAR,     /* only by prompt lookup or the drafter */
    PROPOSERS
} proposer;

typedef enum {
    FEATURE_ONE,
    FEATURE_DRAFTER, /* the logit of the drafter's probability, after the sampler's noise */
    FEATURE_NOISE,   /* the sampler's noise for the token, times the temperature */
    /* The logarithm of its depth in the tree. It is 0 for BY_LOOKUP, whose match grows with depth
     * anyway, and which would learn from an edited file that every deep node is right. */
    FEATURE_DEPTH,
    /* The logarithm of its prompt lookup match's length. For BY_DRAFTER, that of the best match for
     * another token. */
    FEATURE_MATCH,
    FEATURE_SHARE,  /* the logarithm of its weighted share of the matches */
    FEATURE_VOTES,  /* the logarithm of the number of matches that propose it */
    FEATURE_STREAK, /* prompt lookup's recent acceptance rate in this reply, less 0.5 */
    /* These are 1 or 0, for a token that the grammar forecasts. */
    FEATURE_FORCED,  /* the grammar allows no other text */
    FEATURE_SHORTER, /* it also forecasts a longer token */
    FEATURE_LAST,    /* it ends the forecast, so a longer token may run on into what follows */
    FEATURE_COUNT
} feature;

typedef struct {
    proposer from;
    float features[FEATURE_COUNT];
} evidence;

typedef struct {
    struct {
        float weights[FEATURE_COUNT], covariance[FEATURE_COUNT][FEATURE_COUNT];
    } cases[PROPOSERS];
} acceptance_model;

void acceptance_start(acceptance_model *table);
/* `doubt` is taken off the logit. */
float acceptance_predict(const acceptance_model *table, const evidence *observed, float doubt);
void acceptance_learn(acceptance_model *table, const evidence *observed, bool was_right);

/* The weights are kept for the next start, but not the confidence in them. */
enum { ACCEPTANCE_NUMBERS = PROPOSERS * FEATURE_COUNT };
void acceptance_save(const acceptance_model *table, double numbers[ACCEPTANCE_NUMBERS]);
void acceptance_restore(acceptance_model *table, const double numbers[ACCEPTANCE_NUMBERS]);
