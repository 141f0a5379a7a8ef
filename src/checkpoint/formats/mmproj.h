/* Picks the mmproj file, which holds the vision tower, for a GGUF model by the files' names. */
#pragma once

#include "base/folder.h"

/* Scores `candidate` as the model's mmproj. Both paths must have the same root. Higher is better,
 * and 0 means that `candidate` is not an mmproj file, names another model, or is neither in the
 * model's folder nor in its parent. */
int mmproj_merit(const char *candidate, const char *model);

/* Looks in the model's folder and, inside the Hugging Face cache, in the one above it. */
bool mmproj_find_beside(const char *model, char out[PATH_BYTES]);
