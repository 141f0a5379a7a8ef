/* A stretch of a plan's layers as a plan of its own, which any back end can run.
 *
 * A plan has sections: 0 is the embedding, and then each layer is one, the last with the head. Only
 * RESIDUAL passes from one to the next. A cut takes it in as its rows' embeddings, and hands it on
 * at the end of its TAPS. Weights keep their ids, so that a drafter can still borrow them. */
#pragma once

#include "plan/step.h"

/* [first, end) */
typedef struct {
    int first, end;
} section_range;

typedef struct {
    const plan *whole;
    plan steps;
    /* Floats of the whole plan's taps at the start of each row of its own; 0 if it writes none. */
    int hidden_states_width;
} plan_cut;

int cut_sections(const plan *whole);
/* The first section that has such a step, or 0. */
int cut_section_with(const plan *whole, step_kind kind);
/* Whether the head's matrix is also the embedding table. A cut without the head then borrows it. */
bool cut_is_tied(const plan *whole);

/* Close it after a failure too. */
bool cut_open(plan_cut *cut, const plan *whole, bough_error *error);
/* Makes `steps` of a range that is not empty. */
void cut_take(plan_cut *cut, section_range range);
void cut_close(plan_cut *cut);
