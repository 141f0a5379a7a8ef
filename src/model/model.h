/* Model families: each binds a checkpoint's weights and emits its steps. */
#pragma once

#include "plan/step.h"

/* Checks every tensor's presence and shape. The plan's weights point into the checkpoint. */
bool model_build_plan(const checkpoint *files, plan *out, bough_error *error);
void model_free_plan(plan *built);
