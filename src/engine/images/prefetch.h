/* Prefetches a vision tower's weights. The back end loads them on the engine's thread, which must
 * not wait for the disk, so another thread first reads them into memory. Each weight's memory is
 * freed as soon as the back end has its own copy. */
#pragma once

#include "checkpoint/tower/tower.h"
#include "plan/step.h"

typedef struct weight_prefetch weight_prefetch;

/* Redirects the plan's weights to the prefetch buffer. Nothing is read yet. */
weight_prefetch *prefetch_open(const tower_files *files, plan *steps, bough_error *error);
void prefetch_close(weight_prefetch *self);
/* Reads all the weights for a back end that is about to be opened. No piece of the tower may run
 * meanwhile. */
bool prefetch_fill(weight_prefetch *self, bough_error *error);
