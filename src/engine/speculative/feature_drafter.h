/* What the MTP head and the block drafters share. Both turn the model's taps into keys and values
 * of their own, at the model's positions, and both score with a head that may leave tokens out. */
#pragma once

#include "base/memory.h"
#include "engine/sampling/scores.h"
#include "engine/speculative/drafter.h"
#include "plan/draft_heads.h"

/* Positions wait to be stored until the next multiple of STORE_ROWS, since storing that many costs
 * little more than storing one. */
enum { STORE_ROWS = 32, BACKLOG_ROWS = STORE_ROWS + 1 };
_Static_assert(PAGE_TOKENS % STORE_ROWS == 0, "a page that has been followed has been stored");

static inline size_t tapped_backlog_bytes(const plan *steps) {
    return BACKLOG_ROWS * (size_t)steps->widths[BUFFER_FEATURES] * sizeof(float);
}

/* Only `steps` and `model` need to outlive the drafter. */
typedef struct {
    const checkpoint *files;
    const plan *steps;
    draft_heads heads;
    backend *model;
} tapped_parts;

/* Positions [first, first + count) have been followed, but not stored. */
typedef struct {
    bool begun;
    int first, count;
} backlog;

typedef struct {
    drafter base;
    const plan *steps;
    const backend *model;
    int lag; /* 1 if a position is made from its token and the taps of the position before it */
    backlog *backlogs;
    region waiting; /* [state][BACKLOG_ROWS][features] */
    float *blank;   /* zeros, the embedding of an image's row */

    int gap_start, gap_rows;
    bough_token *scored;                /* of each logit, if the head is the drafter's own */
    scores rows_of[PASS_SHORTLIST + 1]; /* scratch, by the kind of pass */

    /* The tree in progress. */
    draft_sequence current;
    pass_kind kind;
    batch_row rows[MAX_DRAFT_NODES];
} tapped;

/* Fills in all of a zeroed drafter but its kind, depth, `start`, `expand` and `close`. It needs
 * tapped_close after a failure too. */
bool tapped_open(tapped *self, const tapped_parts *parts, bough_error *error);
void tapped_close(tapped *self);

/* Begins a tree, with every position but the anchor's stored. */
bool tapped_start(tapped *self, const draft_sequence *sequence, bough_error *error);
/* With a lag, the taps that led to the anchor. */
const float *tapped_waiting(const tapped *self);
/* Runs self->rows after the stored positions, and keeps none of them. */
const float *tapped_run(tapped *self, int count, bough_error *error);

/* For the logits of that run: the scratch that fits a row of them, and the token of each. */
static inline scores *tapped_scores(tapped *self) { return &self->rows_of[self->kind]; }
bough_token tapped_token(const tapped *self, int logit);
void tapped_candidates(tapped *self, const float *logits, candidates *out);
