/* STEP_DELTANET: Gated DeltaNet. */
#pragma once

#include "backends/vulkan/executor.h"

uint64_t delta_state_bytes(const plan *model); /* the second part of a state */
uint64_t delta_entries_bytes(const plan *model);
uint64_t delta_tape_bytes(const plan *model, int rows);

void delta_record(const gpu_executor *self, const frame *pass, const pass_shape *shape,
                  const step *current);
void delta_record_commit(const gpu_executor *self, gpu_commands *list);
