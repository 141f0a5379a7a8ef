/* Any small model with the same tokenizer, as a drafter. */
#pragma once

#include "engine/speculative/drafter.h"

/* Positions that it holds for each sequence, however long that is. */
enum { SMALL_MODEL_SLOTS = 2048 };

/* Takes over `device`, on failure too. `vocabulary` and `context` are the small model's own. */
drafter *small_model_open(backend *device, int vocabulary, int context, bough_error *error);
