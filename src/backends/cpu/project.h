/* STEP_PROJECT and STEP_GATED: the dense matmuls. */
#pragma once

#include "backends/cpu/executor.h"

void project_run(executor *cpu, const project_step *projection, bool gated);
