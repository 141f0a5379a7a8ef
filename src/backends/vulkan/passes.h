/* Running a decoder's passes and commits. */
#pragma once

#include "backends/vulkan/executor.h"

/* Adds the device and host memory that the rooms (see executor.h) take, unless passes are unusually
 * large. */
void passes_add_needs(const plan *model, memory_needs *needs);

bool passes_run(gpu_executor *self, const batch *work, bough_error *error);
bool passes_commit(gpu_executor *self, int row, bough_error *error);
