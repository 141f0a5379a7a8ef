/* Running an encoder's pieces. */
#pragma once

#include "backends/cpu/executor.h"

/* The size of cpu->job_memory, which encode_open reserves. */
size_t encode_memory_bytes(const plan *model);
bool encode_open(executor *cpu, bough_error *error);
bool encode_piece(backend *self, const encoder_piece *piece, bough_error *error);
