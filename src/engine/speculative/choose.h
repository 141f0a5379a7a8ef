/* Turns the `draft` option into the model's drafter. Choosing and loading are separate, so that a
 * drafter that does not fit is refused before any weight is read. */
#pragma once

#include "engine/load/model.h"
#include "engine/load/placement.h"
#include "plan/draft_heads.h"

/* Start from {0}; release `files` with checkpoint_close. */
typedef struct {
    bool off;
    checkpoint *files; /* the drafter's own, or NULL */
    const char *path;  /* the path of `files` */
    draft_heads heads;
} draft_choice;

/* Reads only headers. The model must have its config, plan and vocabulary. This fills in its
 * `draft_steps`, which stay empty without a drafter, and makes its plan output any hidden states
 * that the drafter reads. */
bool draft_choose(bough_model *model, const checkpoint *files, const bough_model_options *options,
                  draft_choice *out, bough_error *error);
/* Describes the model and its drafter for placement in the memory that is free now. */
placement_job draft_placement_job(const bough_model *model, const draft_choice *choice,
                                  const bough_model_options *options);
/* Loads the drafter's weights beside the model's, and sets the model's `draft_model`. */
bool draft_load(bough_model *model, const draft_choice *choice, bough_error *error);
