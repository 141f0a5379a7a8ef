/* Running an encoder's pieces. */
#pragma once

#include "backends/cpu/executor.h"

/* Reserves cpu->job_memory. */
bool encode_open(executor *cpu, bough_error *error);
bool encode_piece(backend *self, const encoder_piece *piece, bough_error *error);
