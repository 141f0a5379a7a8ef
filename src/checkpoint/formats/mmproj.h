/* Which of several files is a GGUF model's vision tower, going by their names. */
#pragma once

#include "base/folder.h"

/* Both are paths with the same start. Higher is better, and 0 means that `candidate` is no mmproj
 * file, names another model, or lies neither in the model's folder nor in the one above it. */
int mmproj_merit(const char *candidate, const char *model);

/* Looks in the model's folder and, inside the Hugging Face cache, in the one above it. */
bool mmproj_find_beside(const char *model, char out[PATH_BYTES]);
