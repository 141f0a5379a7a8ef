/* Encoders: what plan/encoder.h describes. */
#pragma once

#include "backends/vulkan/executor.h"

/* What the largest job takes on the device while it runs. */
uint64_t encode_job_bytes(const plan *model);
bool encode_run(gpu_executor *self, const encoder_piece *piece, bough_error *error);
