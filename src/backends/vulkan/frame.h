/* What the recording of a step knows of its pass. Commands are recorded for one count of rows and
 * reused, so all else that differs between passes is read from the device's memory. */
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

/* An operand for a shader to write with operand_write, of shaders/operand.glsl. */
typedef struct {
    gpu_address operand, norm;
    uint32_t columns, wants_floats;
} handover;
