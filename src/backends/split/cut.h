/* A cut is a range of a plan's layers, made into a plan of its own that any back end can run.
 *
 * A plan is divided into sections. Section 0 is the embedding, and each layer is one more; the last
 * also has the output head. Only RESIDUAL passes from one section to the next. A cut receives it as
 * its rows' embeddings, and outputs it at the end of each row of HIDDEN_STATES. Weights keep their
 * ids, so that a drafter can still borrow them. */
#pragma once

#include "plan/step.h"

/* [first, end) */
typedef struct {
    int first, end;
} section_range;

typedef struct {
    const plan *whole;
    plan steps;
    /* Each row of the cut's HIDDEN_STATES starts with this many floats for the whole plan's hidden
     * states. It is 0 if the cut writes none of them. */
    int hidden_states_width;
} plan_cut;

int cut_sections(const plan *whole);
/* Returns the section of the first step of this kind, or 0 if that is in no layer. */
int cut_section_with(const plan *whole, step_kind kind);
/* Whether the head's matrix is also the embedding table. A cut without the head then borrows it. */
bool cut_is_tied(const plan *whole);

/* Close it after a failure too. */
bool cut_open(plan_cut *cut, const plan *whole, bough_error *error);
/* Rebuilds `steps` for a range of sections, which must not be empty. */
void cut_take(plan_cut *cut, section_range range);
void cut_close(plan_cut *cut);
