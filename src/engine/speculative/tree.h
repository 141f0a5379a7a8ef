/* One sequence's draft tree. It is grown best first from the candidates of prompt lookup, the
 * grammar and the drafter, so that its first n nodes are the best tree of n nodes. */
#pragma once

#include "engine/speculative/acceptance_model.h"
#include "engine/speculative/drafter.h"
#include "engine/speculative/lookup.h"
#include "text/grammar/forecast.h"

enum { MAX_OFFERS = MAX_CANDIDATES + MAX_COPIES + FORECAST_CHOICES, NOT_ASKED = -1 };

/* A possible child of a node. */
typedef struct {
    bough_token token;
    match_set matches;
    int forecast_at; /* the unit that follows it, or OFF_FORECAST */
    evidence observed;
    float chance; /* the probability that it is accepted, if the node is */
} offer;

typedef struct {
    bough_token token;
    int parent, depth;
    float score;              /* the probability that it and all its ancestors are accepted */
    int asked;                /* its index in `questions`, or NOT_ASKED */
    offer offers[MAX_OFFERS]; /* the likeliest first */
    int offer_count, taken;
} tree_node;

typedef struct {
    /* Set these before growing. */
    const lookup *copies;
    match_set all_matches;
    forecast *expected; /* NULL without a grammar */
    const acceptance_model *table;
    const bough_sampling *sampling;
    draft_sequence sequence;
    int vocabulary, max_nodes, deepest;
    bool chain;   /* at most one child each */
    float streak; /* see FEATURE_STREAK */
    /* How far this reply's copies have fallen short of what other replies taught, as a logit. An
     * essay repeats short phrases that, in an edited file, would run on for pages. */
    float doubt;

    /* The nodes that the drafter has expanded, with its candidates for each. They are kept when the
     * tree is regrown. */
    int number; /* among the trees that the drafter has begun */
    draft_node questions[MAX_DRAFT_NODES];
    candidates answers[MAX_DRAFT_NODES];
    int question_count;

    tree_node nodes[MAX_DRAFT_NODES];
    int count;
    int size; /* how many of the first nodes the pass verifies */
} draft_tree;

/* Regrows the nodes from the answers so far. `lattice` may be NULL, or a started drafter that is
 * not stepwise, which then expands each node as it is added. Only that can fail. */
bool tree_grow(draft_tree *tree, drafter *lattice, bough_error *error);
/* Whether the drafter can expand this node, and has not yet done so. */
bool tree_can_ask(const draft_tree *tree, const drafter *draft_model, int node);
/* Makes the query for some such nodes. Once it is answered, the next tree_grow uses the answers. */
draft_query tree_query(draft_tree *tree, const int *nodes, int count);
