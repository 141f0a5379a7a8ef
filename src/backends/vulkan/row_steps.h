/* The steps that work row by row, with no matmul. */
#pragma once

#include "backends/vulkan/executor.h"

/* As in shaders/norm_row.comp. */
typedef struct {
    handover next;
    gpu_address source, target, weights, biases;
    uint32_t width, target_width;
    float epsilon;
    uint32_t adds, centres;
} norm_push;

/* STEP_COPY, STEP_ADD_NORMED, STEP_LAYER_NORM or STEP_CONVOLVE. */
void row_steps_record(const gpu_executor *self, const frame *pass, const step *current);
/* STEP_SELECT. The frame has the rows that are left. */
void row_steps_select(const gpu_executor *self, const frame *pass, buffer_id selected);
