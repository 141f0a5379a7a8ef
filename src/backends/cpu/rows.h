/* The steps that work row by row, with no matmul. */
#pragma once

#include "backends/cpu/executor.h"

/* Fills BUFFER_FEATURES. Call it once for each pass. */
void rows_take_features(executor *cpu);
/* STEP_EMBED, STEP_ADD_NORMED, STEP_COPY or STEP_CONVOLVE. */
void rows_run(executor *cpu, const step *current);
void rows_select(executor *cpu, buffer_id selected);
