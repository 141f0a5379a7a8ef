/* The CPU back end. */
#pragma once

#include "plan/backend.h"

/* Loads the plan's weights. `kernels` names a kernel set, or is NULL for the fastest that the
 * machine has; 0 threads means one for each usable core. The plan must outlive the back end; the
 * checkpoint behind it is not needed after this call. */
backend *cpu_open(const plan *model, const char *kernels, int threads, bough_error *error);

/* The step that a back end from cpu_open is running, or NULL. */
const step *cpu_current_step(const backend *self);

memory_needs cpu_needs(const plan *model);
