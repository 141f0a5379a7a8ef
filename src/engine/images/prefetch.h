/* A tower's weights on their way from the disk to a back end. The back end loads them on the
 * engine's thread, which must not wait for a disk, so another thread reads them into memory first.
 * Each one's memory is handed back as soon as the back end has its own copy. */
#pragma once

#include "checkpoint/tower/tower.h"
#include "plan/step.h"

typedef struct weight_prefetch weight_prefetch;

/* Has the plan read its weights from the result, which reads nothing yet. */
weight_prefetch *prefetch_open(const tower *files, plan *steps, bough_error *error);
void prefetch_close(weight_prefetch *self);
/* Reads all the weights for a back end that is about to be opened. No piece of the tower may run
 * meanwhile. */
bool prefetch_fill(weight_prefetch *self, bough_error *error);
