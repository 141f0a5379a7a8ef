/* The steps that take each row by itself. */
#pragma once

#include "vulkan/executor.h"

/* STEP_COPY, STEP_ADD_NORMED, STEP_LAYER_NORM or STEP_CONVOLVE. */
void row_steps_record(const gpu_executor *self, const frame *pass, const step *current);
/* STEP_SELECT. The frame has the rows that are left. */
void row_steps_select(const gpu_executor *self, const frame *pass, buffer_id selected);
