/* The steps that go over rows with no product. */
#pragma once

#include "backends/cpu/executor.h"

/* Once a pass: fills BUFFER_FEATURES. */
void rows_take_features(executor *cpu);
/* STEP_EMBED, STEP_ADD_NORMED, STEP_COPY or STEP_CONVOLVE. */
void rows_run(executor *cpu, const step *current);
void rows_select(executor *cpu, buffer_id selected);
