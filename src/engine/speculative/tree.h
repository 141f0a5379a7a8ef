/* One sequence's draft: a tree grown best first from look-up's and a network's candidates, so that
 * its first n nodes are the best tree of n nodes. */
#pragma once

#include "engine/speculative/acceptance_model.h"
#include "engine/speculative/drafter.h"
#include "engine/speculative/lookup.h"

enum { MAX_OFFERS = MAX_CANDIDATES + MAX_COPIES, NOT_ASKED = -1 };

/* A possible child of a node. */
typedef struct {
    bough_token token;
    match_set matches;
    evidence observed;
    float chance; /* that it is the model's token, if the node was */
} offer;

typedef struct {
    bough_token token;
    int parent, depth;
    float score;              /* the chance that the model's tokens lead here */
    int asked;                /* its place among the questions */
    offer offers[MAX_OFFERS]; /* the likeliest first */
    int offer_count, taken;
} tree_node;

typedef struct {
    /* Set these before growing. */
    const lookup *copies;
    match_set all_matches;
    const acceptance_model *table;
    const bough_sampling *sampling;
    draft_sequence sequence;
    int vocabulary, max_nodes, deepest;
    bool chain;   /* at most one child each */
    float streak; /* see FEATURE_STREAK */

    /* The nodes that the network has been asked about. They outlast regrowing. */
    draft_node questions[MAX_DRAFT_NODES];
    candidates answers[MAX_DRAFT_NODES];
    int question_count;

    tree_node nodes[MAX_DRAFT_NODES];
    int count;
} draft_tree;

/* Grows the nodes afresh, using the answers so far. `lattice`, unless NULL, is a started drafter
 * that is not stepwise: it is asked about each node as it comes. */
bool tree_grow(draft_tree *tree, drafter *lattice, bough_error *error);
/* Whether the network could be asked about a node, and has not been. */
bool tree_can_ask(const draft_tree *tree, const drafter *draft_model, int node);
/* Asks about some such nodes in one call. The answers count from the next growing. */
bool tree_ask(draft_tree *tree, drafter *draft_model, const int *nodes, int count,
              bough_error *error);
