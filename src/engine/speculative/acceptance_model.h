/* How likely a candidate is to be the model's own token, given that its parent was: a logistic
 * regression that learns from every candidate whose answer a pass reveals. */
#pragma once

#include <stdbool.h>

/* Who proposed a candidate. Each case has weights of its own. */
typedef enum {
    BY_LOOKUP,         /* no network was asked */
    BY_LOOKUP_DOUBTED, /* the network was, and left it out */
    BY_NETWORK,
    BY_BOTH,
    PROPOSERS
} proposer;

typedef enum {
    CLUE_ONE,
    CLUE_NETWORK, /* the logit of the network's probability, after the sampler's noise */
    CLUE_NOISE,   /* the sampler's noise for the token, times the temperature */
    CLUE_DEPTH,   /* logarithm */
    CLUE_MATCH,   /* logarithm of the length of its match; for BY_NETWORK, of a rival's */
    CLUE_SHARE,   /* logarithm of its share among the matches */
    CLUE_VOTES,   /* logarithm of their number */
    CLUE_STREAK,  /* how often look-up has lately been right in this reply, less a half */
    CLUES
} clue;

typedef struct {
    proposer from;
    float clues[CLUES];
} evidence;

typedef struct {
    struct {
        float weights[CLUES], covariance[CLUES][CLUES];
    } cases[PROPOSERS];
} odds;

void odds_start(odds *table);
float odds_of(const odds *table, const evidence *seen);
void odds_learn(odds *table, const evidence *seen, bool was_right);
