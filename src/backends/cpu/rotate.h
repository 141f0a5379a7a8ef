/* The first half of STEP_ATTEND: Q and K norms, RoPE, and storing each row's key and value in the
 * KV cache. */
#pragma once

#include "backends/cpu/executor.h"

/* Computes RoPE's cosines and sines for each row. Call it once for each pass. */
void rotate_prepare(executor *cpu);
/* Leaves the queries multiplied by the attention scale. */
void rotate_and_store(executor *cpu, const attend_step *attend, bool with_queries);
