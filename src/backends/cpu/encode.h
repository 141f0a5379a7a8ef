/* Runs an encoder (an embedding model or a vision tower), one piece of a job at a time. */
#pragma once

#include "backends/cpu/executor.h"

/* The size of cpu->job_memory, which encode_open reserves. */
size_t encode_memory_bytes(const plan *model);
bool encode_open(executor *cpu, bough_error *error);
bool encode_piece(backend *self, const encoder_piece *piece, bough_error *error);
