/* Runs an encoder (an embedding model or a vision tower), as plan/encoder.h describes. */
#pragma once

#include "backends/vulkan/executor.h"

/* The device memory that the largest job takes while it runs. */
uint64_t encode_job_bytes(const plan *model);
bool encode_run(gpu_executor *self, const encoder_piece *piece, bough_error *error);
