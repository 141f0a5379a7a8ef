/* How likely a candidate is to be the model's own token, given that its parent was: a logistic
 * regression that learns from every candidate whose answer a pass reveals. */
#pragma once

#include <stdbool.h>

/* Who proposed a candidate. Each case has weights of its own. */
typedef enum {
    BY_LOOKUP,         /* no network was asked */
    BY_LOOKUP_DOUBTED, /* the network was, and left it out */
    BY_DRAFTER,
    BY_BOTH,
    PROPOSERS
} proposer;

typedef enum {
    FEATURE_ONE,
    FEATURE_DRAFTER, /* the logit of the network's probability, after the sampler's noise */
    FEATURE_NOISE,   /* the sampler's noise for the token, times the temperature */
    FEATURE_DEPTH,   /* logarithm */
    FEATURE_MATCH,   /* logarithm of the length of its match; for BY_DRAFTER, of a rival's */
    FEATURE_SHARE,   /* logarithm of its share among the matches */
    FEATURE_VOTES,   /* logarithm of their number */
    FEATURE_STREAK,  /* how often look-up has lately been right in this reply, less a half */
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
float acceptance_predict(const acceptance_model *table, const evidence *observed);
void acceptance_learn(acceptance_model *table, const evidence *observed, bool was_right);
