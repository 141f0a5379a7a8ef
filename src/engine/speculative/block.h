/* DFlash, DFlash 2 and DSpark, as drafters: one pass gives the logits of every depth. */
#pragma once

#include "engine/speculative/feature_drafter.h"

/* Its `depth` may be lowered between trees, which shortens the block and so its pass. */
drafter *block_drafter_open(const feature_drafter_parts *parts, bough_error *error);
