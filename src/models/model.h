/* Model families: each binds a checkpoint's weights and emits its steps. */
#pragma once

#include "models/vision/vision.h"
#include "plan/draft_heads.h"

/* Checks every tensor's presence and shape. The plan's weights point into the checkpoint. */
bool model_build_plan(const checkpoint *files, plan *out, bough_error *error);
/* The same for an embedding model, as an encoder. */
bool model_build_embedder(const checkpoint *files, plan *out, bough_error *error);
/* Builds an MTP head or a block drafter, if it fits the model, and builds the model's plan again
 * with the taps that it reads. Both have its KV types. On failure it stays as it was. */
bool model_build_drafter(const checkpoint *model_files, plan *model, const checkpoint *files,
                         plan *out, draft_heads *heads, bough_error *error);
/* Builds a vision tower, likewise checked. Its weights point into `sight`. */
bool model_build_tower(const vision *processor, plan *out, bough_error *error);
void model_free_plan(plan *built);
