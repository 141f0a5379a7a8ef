/* The heads that condition a block drafter's tokens on their parents: DFlash 2's selector, and
 * DSpark's Markov and confidence heads (plan/draft_heads.h). They rescore only each row's best
 * tokens, so the children of any parent take just a few short dot products. */
#pragma once

#include "engine/speculative/feature_drafter.h"

/* Rows as the file has them, or as they were quantised. */
typedef struct {
    weight_type type;
    int columns;
    uint8_t *data;
} host_matrix;

typedef struct {
    int count;
    scored_token best[MAX_TOP_K];
    float confidence; /* the row's own part of the logit */
} lattice_row;

typedef struct {
    int rank; /* 0 without a selector or a Markov head */
    int top, hidden;
    bool gated;
    host_matrix before, after;
    float *confidence; /* [hidden + rank], then the bias; NULL without that head */
    lattice_row *rows; /* [MAX_DRAFT_NODES] */
    float *parent;     /* [rank] */
    float *children;   /* [MAX_DRAFT_NODES][top][rank] */
} lattice;

/* Start from {0}, and close it after a failure too. */
bool lattice_open(lattice *self, const feature_drafter_parts *parts, int top, bough_error *error);
void lattice_close(lattice *self);

/* Takes in a row of the logits of the drafter's last pass. */
void lattice_set_row(lattice *self, int number, feature_drafter *source, const float *logits,
                     const float *hidden_states);
/* With a selector or a Markov head, replaces the candidates, with probabilities normalised over the
 * row's best tokens. With a confidence head, then multiplies the probabilities by the
 * confidence. */
void lattice_answer(lattice *self, int number, bough_token parent, candidates *out);
