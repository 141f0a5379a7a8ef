/* The engine's thread, and the public calls that talk to it. */
#pragma once

#include "bough.h"

/* bough_engine_start on a machine that has `free_memory` bytes to give. */
bough_engine *engine_start_within(bough_model *model, const bough_engine_options *options,
                                  uint64_t free_memory, bough_error *error);
/* How many requests may run at once. */
int engine_parallel(const bough_engine *engine);
