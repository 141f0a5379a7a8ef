/* STEP_EXPERTS. */
#pragma once

#include "backends/cpu/executor.h"

experts_state *experts_open(const plan *model, bough_error *error);
void experts_close(experts_state *state);
void experts_run(executor *cpu, const experts_step *experts);
