/* A hash that changes whenever the tensors read from a checkpoint may: cheap, as it reads none. */
#pragma once

#include "format/checkpoint.h"

bool checkpoint_identity(const checkpoint *files, uint64_t *out, bough_error *error);
/* The same for any open files, and the bytes of the settings that they are read with. */
bool files_identity(const file *files, size_t count, slice settings, uint64_t *out,
                    bough_error *error);
