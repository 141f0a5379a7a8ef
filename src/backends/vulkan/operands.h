/* Operands are the inputs of matmuls, normed and quantised as shaders/operand.glsl describes. This
 * file decides which step writes each. There are two: one for RESIDUAL, and one for any other
 * buffer. A step that makes the next step's input writes that operand too, which saves a
 * dispatch. */
#pragma once

#include "backends/vulkan/frame.h"
#include "backends/vulkan/weights.h"

typedef struct {
    const device_weights *weights;
    gpu_address addresses[2]; /* by whether the input is RESIDUAL */
    bool wants_floats[2];
} operands;

uint64_t operands_bytes(const plan *model);
bool operands_open(operands *self, const device_weights *weights, gpu_arena *scratch,
                   bough_error *error);

static inline gpu_address operand_of(const operands *self, buffer_id in) {
    return self->addresses[in == BUFFER_RESIDUAL];
}

/* The operand that the step must write as well as its output. Its address is 0 if there is none. */
handover operands_after(const operands *self, const step *current);
/* Records the commands that write a step's operand, and a barrier, unless an earlier step has
 * written it. */
void operands_prepare(const operands *self, const frame *pass, const step *current);

/* Threads in a workgroup that writes operands; every device and subgroup size allows it. */
enum { OPERAND_THREADS = 128 };

/* How many such workgroups take a row. */
static inline uint32_t operand_workgroups(int columns) {
    return (uint32_t)DIVIDE_UP(columns, 8 * OPERAND_THREADS);
}
