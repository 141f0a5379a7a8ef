/* A hash that changes whenever the tensors read from a checkpoint may: cheap, as it reads none. */
#pragma once

#include "format/checkpoint.h"

bool checkpoint_identity(const checkpoint *files, uint64_t *out, bough_error *error);
