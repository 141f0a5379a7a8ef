/* Plans speculative decoding for each pass. It grows a draft tree for every decoding sequence, and
 * gives the trees as many rows as promise the most tokens a second. It learns acceptance rates and
 * costs from every pass, none of which affects a reply. Only the engine's thread calls it, and only
 * opening allocates. */
#pragma once

#include "engine/speculative/costs.h"
#include "engine/speculative/drafter_policy.h"

/* What has been learnt from one scope's replies. Scopes do not share it, because it shows in the
 * counts of drafted tokens that clients see. */
typedef struct {
    uint64_t scope;
    uint64_t last_used;         /* in restarts; 0 if it is free */
    acceptance_model tables[2]; /* for greedy replies, and for sampled ones */
    drafter_policy policy;
} scope_statistics;

typedef struct {
    scope_statistics *learnt; /* NULL until its first sequence */
    lookup copies;
    draft_tree tree;
    int size; /* how many of the tree's first nodes the pass verifies */
} sequence_draft;

typedef struct {
    drafter *draft_model; /* may be NULL */
    int vocabulary;
    double (*clock)(void);
    bool chains_only;

    sequence_draft *drafts; /* [state] */
    int states;
    reply_memory replies;
    scope_statistics *statistics; /* [states + IDLE_SCOPES] */
    uint64_t restarts;
    pass_costs costs;
    unsigned passes;

    /* The pass in progress. */
    cost_curve *curve;
    float seconds[COSTED_ROWS + 1], drafting_seconds;
    sequence_draft *active[COSTED_ROWS];
    int active_count, plain_rows;
} speculator;

typedef struct {
    draft_sequence sequence;
    const bough_sampling *sampling;
    int slots;  /* the KV slots that its pages have, from the anchor's on */
    int wanted; /* the tokens left before the reply's limit */
} draft_request;

/* Close it after a failure too. */
bool speculator_open(speculator *self, drafter *draft_model, int vocabulary, int states,
                     int context, bough_error *error);
void speculator_close(speculator *self);

/* Forgets the text of all earlier requests, but not what it has learnt. */
void speculator_forget(speculator *self);
/* Call when a sequence starts, or jumps to a cached position. */
void speculator_restart(speculator *self, int state, uint64_t scope);
/* Later replies of the same scope may be drafted from this one. */
void speculator_remember(speculator *self, int state, const bough_token *reply, int count);

/* Starts planning a pass that has `rows` rows before drafts, at this mean context length. Returns
 * false if it has no room for drafts; then skip the next three calls. */
bool speculator_begin(speculator *self, int rows, int context);
/* Returns NULL on failure. The draft's size is set by speculator_share. */
sequence_draft *speculator_draft(speculator *self, const draft_request *request,
                                 bough_error *error);
void speculator_share(speculator *self);
/* Only for a pass in which every row wanted logits. */
void speculator_timed(speculator *self, int rows, double seconds);

/* Records that the model sampled `token` after this node of the draft. */
void speculator_learn(sequence_draft *draft, int node, bough_token token);
