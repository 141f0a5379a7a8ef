/* From the option `draft` to a model's drafter, in two parts: a drafter that does not fit is
 * refused before any weight is read. */
#pragma once

#include "engine/load/model.h"
#include "engine/load/placement.h"
#include "plan/draft_heads.h"

/* Start from {0}; release `files` with checkpoint_close. */
typedef struct {
    bool off;
    checkpoint *files; /* the drafter's own, or NULL */
    const char *path;  /* of those */
    draft_heads heads;
} draft_choice;

/* Reads headers only. The model has its config, plan and vocabulary; this fills in its
 * `draft_steps`, which stay empty if no network drafts, and gives its plan any taps. */
bool draft_choose(bough_model *model, const checkpoint *files, const bough_model_options *options,
                  draft_choice *out, bough_error *error);
/* The model and its drafter, to be placed in the memory that is free now. */
placement_job draft_placement_job(const bough_model *model, const draft_choice *choice,
                                  const bough_model_options *options);
/* Loads the drafter's weights beside the model's, and sets the model's `guesser`. */
bool draft_load(bough_model *model, const draft_choice *choice, bough_error *error);
