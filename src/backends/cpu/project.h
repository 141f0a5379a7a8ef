/* STEP_PROJECT and STEP_GATED: the dense matmuls. */
#pragma once

#include "backends/cpu/executor.h"

void project_run(executor *cpu, const project_step *projection, bool gated);
/* Runs a STEP_PROJECT and the STEP_GATED after it as one, if they have the same input and the first
 * has too few strips for the threads, as a router before a shared expert has. Otherwise it does
 * nothing, and returns false. */
bool project_run_together(executor *cpu, const project_step *plain, const project_step *gated);
