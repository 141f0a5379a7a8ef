/* DFlash, DFlash 2 and DSpark, as drafters: one pass gives the logits of every depth. */
#pragma once

#include "engine/speculative/feature_drafter.h"

/* The drafter's `depth` may be lowered between trees, which makes the block shorter and its pass
 * cheaper. */
drafter *block_drafter_open(const feature_drafter_parts *parts, bough_error *error);
