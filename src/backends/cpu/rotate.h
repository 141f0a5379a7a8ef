/* The first half of STEP_ATTEND: head norms, RoPE, and storing each row's key and value. */
#pragma once

#include "backends/cpu/executor.h"

/* Once a pass: the cosines and sines of each row's position. */
void rotate_prepare(executor *cpu);
/* Leaves the queries multiplied by the attention scale. */
void rotate_and_store(executor *cpu, const attend_step *attend, bool with_queries);
