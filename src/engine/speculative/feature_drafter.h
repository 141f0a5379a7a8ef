/* What the MTP head and the block drafters share. Both turn the model's hidden states into keys and
 * values of their own, at the model's positions. Both score tokens with an output head that may
 * cover only part of the vocabulary. */
#pragma once

#include "base/memory.h"
#include "engine/sampling/scores.h"
#include "engine/speculative/drafter.h"
#include "plan/draft_heads.h"

/* Positions wait to be stored until the next multiple of STORE_ROWS, since storing that many costs
 * little more than storing one. */
enum { STORE_ROWS = 32, BACKLOG_ROWS = STORE_ROWS + 1 };
/* In one pass: enough for blocks that each have a row beside those that draft. */
enum { FEATURE_DRAFTER_ROWS = MAX_DRAFT_NODES + MAX_DRAFT_TREES };
_Static_assert(PAGE_TOKENS % STORE_ROWS == 0, "a page that has been followed has been stored");

static inline size_t feature_drafter_backlog_bytes(const plan *steps) {
    return BACKLOG_ROWS * (size_t)steps->widths[BUFFER_FEATURES] * sizeof(float);
}

/* Only `steps` and `model` need to outlive the drafter. */
typedef struct {
    const checkpoint *files;
    const plan *steps;
    draft_heads heads;
    backend *model;
} feature_drafter_parts;

/* Positions [first, first + count) have been followed, but not stored. */
typedef struct {
    bool begun;
    int first, count;
} backlog;

typedef struct {
    drafter base;
    const plan *steps;
    const backend *model;
    /* 1 if a position is computed from its token and the previous position's hidden states. */
    int lag;
    backlog *backlogs;
    region waiting; /* [state][BACKLOG_ROWS][features] */
    float *blank;   /* zeros, the embedding of an image's row */

    int gap_start, gap_rows;
    bough_token *scored; /* the token of each logit, if the drafter has its own output head */
    scores rows_of[PASS_SHORTLIST + 1]; /* scratch, by the kind of pass */

    /* The trees in progress. */
    draft_sequence current[MAX_DRAFT_TREES];
    pass_kind kind;
    /* The drafter's next pass. */
    batch_row rows[FEATURE_DRAFTER_ROWS];
    batch_sequence places[MAX_DRAFT_TREES];
} feature_drafter;

/* Fills in all of a zeroed drafter but its kind, depth, `start`, `expand` and `close`. It needs
 * feature_drafter_close after a failure too. */
bool feature_drafter_open(feature_drafter *self, const feature_drafter_parts *parts,
                          bough_error *error);
void feature_drafter_close(feature_drafter *self);

/* Begins the trees, with every position but the anchors' stored. */
bool feature_drafter_start(drafter *base, const draft_sequence *sequences, int count,
                           bough_error *error);
/* With a lag, returns the hidden states from which a tree's anchor was sampled. */
const float *feature_drafter_waiting(const feature_drafter *self, int tree);
/* For self->places: a tree's rows come after its stored positions. */
batch_sequence feature_drafter_place(const feature_drafter *self, int tree);
/* Runs the first self->rows, over the first self->places, and keeps none of them. */
const float *feature_drafter_run(feature_drafter *self, int rows, int places, bough_error *error);

/* For the logits of that run: the scratch space for one row, and the token of each logit. */
static inline scores *feature_drafter_scores(feature_drafter *self) {
    return &self->rows_of[self->kind];
}
bough_token feature_drafter_token(const feature_drafter *self, int logit);
void feature_drafter_candidates(feature_drafter *self, const float *logits, candidates *out);
