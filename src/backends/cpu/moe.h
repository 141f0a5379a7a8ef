/* STEP_MOE: the router and experts of a mixture-of-experts layer. */
#pragma once

#include "backends/cpu/executor.h"

size_t moe_scratch_bytes(const plan *model);
experts_state *moe_open(const plan *model, bough_error *error);
void moe_close(experts_state *state);
void moe_run(executor *cpu, const moe_step *experts);
