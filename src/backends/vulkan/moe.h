/* STEP_MOE, a mixture-of-experts layer. The device routes each row to its experts and sorts the
 * picks into tiles, so that an expert's weights are read once for a tile of rows, and the routing
 * is never read back to the host. */
#pragma once

#include "backends/vulkan/multiply.h"
#include "backends/vulkan/operands.h"

/* A pick is one row's use of one expert. */
enum {
    EXPERT_PICKS,
    EXPERT_TOTALS,
    EXPERT_TILES,
    EXPERT_COUNTERS,
    EXPERT_INNER,
    EXPERT_RESULTS,
    EXPERT_PARTS
};

typedef struct {
    const gpu *device;
    const operands *inputs;
    gpu_address parts[EXPERT_PARTS];
} device_experts;

uint64_t device_experts_bytes(const plan *model);
bool device_experts_open(device_experts *self, const operands *inputs, gpu_arena *scratch,
                         bough_error *error);
/* `finishes` points to the `finish` records of the gate, up and down matrices. */
void device_experts_record(const device_experts *self, const frame *pass, const step *current,
                           gpu_address finishes);
