/* What a step knows about its pass while it is recorded. Commands are recorded for one count of
 * rows and reused, so anything else that differs between passes is read from the device's
 * memory. */
#pragma once

#include "backends/vulkan/gpu.h"

typedef struct {
    gpu_commands *commands;
    int rows; /* exactly; from 1 to MAX_BATCH_ROWS */
    /* F32 [row][the plan's width], with no padding. GPU_ALIGNMENT bytes past the last row can be
     * read. A row is aligned to 16 bytes if its width is a multiple of 4. */
    gpu_address buffers[BUFFER_COUNT];
    gpu_address tokens; /* int32 [row] */
} frame;

/* Tells a shader to write its output as the next matmul's input too, with operand_write in
 * shaders/operand.glsl. */
typedef struct {
    gpu_address operand, norm;
    uint32_t columns, wants_floats;
} handover;
