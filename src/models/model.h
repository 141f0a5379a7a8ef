/* Model families: each binds a checkpoint's weights and emits its steps. */
#pragma once

#include "models/vision/vision.h"
#include "plan/draft_heads.h"

/* Checks every tensor's presence and shape. The plan's weights point into the checkpoint. */
bool model_build_plan(const checkpoint *files, plan *out, bough_error *error);
/* The same for an embedding model, as an encoder. */
bool model_build_embedder(const checkpoint *files, plan *out, bough_error *error);
/* Builds the plan of an MTP head or a block drafter, if it fits the model, and rebuilds the model's
 * plan so that it outputs the hidden states that the drafter reads. Both plans get the model's KV
 * types. On failure the model's plan is unchanged. */
bool model_build_drafter(const checkpoint *model_files, plan *model, const checkpoint *files,
                         plan *out, draft_heads *heads, bough_error *error);
/* Builds a vision tower's plan, with the same checks. Its weights point into `processor`. */
bool model_build_tower(const vision *processor, plan *out, bough_error *error);
void model_free_plan(plan *built);
