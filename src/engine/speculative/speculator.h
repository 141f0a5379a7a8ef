/* Plans speculative decoding for each pass. It grows a draft tree for every decoding sequence, and
 * gives the trees as many rows as promise the most tokens a second. It learns acceptance rates and
 * costs from every pass, none of which affects a reply. Only the engine's thread calls it, and only
 * opening allocates. */
#pragma once

#include "engine/speculative/drafter_policy.h"
#include "text/grammar/matcher.h"

/* A drafter that pays for one stream may not for many, so it has a policy for passes of one tree,
 * of two to four, and of more. */
enum { CROWD_SIZES = 3, ACCEPTANCE_TABLES = 2 };

/* What has been learnt from one scope's replies. Scopes do not share it, because it shows in the
 * counts of drafted tokens that clients see. */
typedef struct {
    uint64_t scope;
    uint64_t last_used;                         /* in uses; 0 if it is free */
    acceptance_model tables[ACCEPTANCE_TABLES]; /* for greedy replies, and for sampled ones */
    drafter_policy policies[CROWD_SIZES];
} scope_statistics;

typedef struct {
    scope_statistics *learnt; /* NULL until its first sequence */
    lookup copies;
    forecast expected;
    draft_tree tree;
} sequence_draft;

typedef struct {
    drafter *draft_model; /* may be NULL */
    int vocabulary;
    bool chains_only;

    sequence_draft *drafts; /* [state] */
    int states;
    reply_memory replies;
    scope_statistics *statistics; /* [states + IDLE_SCOPES] */
    uint64_t uses;
    pass_costs costs;
    unsigned passes;

    /* The pass in progress. */
    cost_curve *curve;
    draft_forest forest;
    scope_statistics *leading; /* of its first tree */
} speculator;

typedef struct {
    draft_sequence sequence;
    const bough_sampling *sampling;
    matcher *grammar; /* NULL unless the next token must fit one */
    int slots;        /* the KV slots that its pages have, from the anchor's on */
    int wanted;       /* the tokens left before the reply's limit */
} draft_request;

/* Close it after a failure too. */
bool speculator_open(speculator *self, const plan *steps, drafter *draft_model, int vocabulary,
                     int states, int context, bough_error *error);
void speculator_close(speculator *self);

/* A scope that is not known takes the place of the least recently used one that no state holds. */
scope_statistics *speculator_statistics(speculator *self, uint64_t scope);

/* Forgets the text of all earlier requests, but not what it has learnt. */
void speculator_forget(speculator *self);
/* Call when a sequence starts, or jumps to a cached position. */
void speculator_restart(speculator *self, int state, uint64_t scope);
/* Later replies of the same scope may be drafted from this one. */
void speculator_remember(speculator *self, int state, const bough_token *reply, int count);

/* Starts planning a pass that has `rows` rows before drafts, at this mean context length. Returns
 * false if it has no room for drafts; then skip the next three calls. */
bool speculator_begin(speculator *self, int rows, int context);
/* Adds a sequence's tree to the pass. */
sequence_draft *speculator_add(speculator *self, const draft_request *request);
/* Runs the drafter for all the trees, and sets their sizes. Only the drafter can fail. */
bool speculator_share(speculator *self, bough_error *error);
/* Only for a pass in which every row wanted logits. */
void speculator_timed(speculator *self, int rows, double seconds);

/* Records that the model sampled `token` after this node of the draft. */
void speculator_learn(sequence_draft *draft, int node, bough_token token);
