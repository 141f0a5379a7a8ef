/* From the option `draft` to a model's drafter, in two parts: a drafter that does not fit is
 * refused before any weight is read. */
#pragma once

#include "engine/budget.h"
#include "engine/loaded.h"

/* Start from {0}; release `files` with checkpoint_close. */
typedef struct {
    const char *kind;  /* as in bough_model_info */
    checkpoint *files; /* the drafter's own, or NULL */
    const char *quant; /* that they were opened with */
} draft_choice;

/* Reads headers only. The model has its config, plan and vocabulary; this fills in its
 * `draft_steps`, which stay empty if no network drafts. */
bool draft_choose(bough_model *model, const bough_model_options *options, draft_choice *out,
                  bough_error *error);
/* Adds the drafter's share. */
void draft_add_budget(const bough_model *model, const draft_choice *choice, budget *needs);
/* Loads the drafter's weights beside the model's, and sets the model's `guesser`. */
bool draft_load(bough_model *model, const draft_choice *choice, bough_error *error);
