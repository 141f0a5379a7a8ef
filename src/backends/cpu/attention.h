/* The second half of STEP_ATTEND: grouped-query attention (GQA) over the KV cache. */
#pragma once

#include "backends/cpu/executor.h"

/* Room for the spans' results when workers share them. The rest of attention's scratch is small. */
enum { ATTENTION_SPLIT_BYTES = 32 << 20 };

attention_state *attention_open(const executor *cpu, bough_error *error);
void attention_close(attention_state *state);

void attention_run(executor *cpu, const attend_step *attend);
