/* Watches a plan's weights go by as a back end loads them. That gives their fingerprint without a
 * second reading, and the load's progress. */
#pragma once

#include "checkpoint/load_progress.h"
#include "plan/step.h"

typedef struct weight_watch weight_watch;

/* Has the plan read its weights through the result. `progress` hears of it as quantising. */
weight_watch *weight_watch_open(plan *steps, load_progress progress, bough_error *error);
/* Returns the fingerprint of all that was read. The plan's weights cannot be read afterwards. */
uint64_t weight_watch_close(weight_watch *self);
