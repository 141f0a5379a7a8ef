/* Lists and removes the quantised copies under BOUGH_HOME, for `bough list` and `bough rm`. */
#pragma once

#include "checkpoint/quant_cache/folder.h"

bool hub_list_copies(quant_cache_entries *out, bough_error *error);
/* Removes the copies of the model at this path, which need not exist any more. */
bool hub_remove_copies_of(const char *path, size_t *count, uint64_t *freed, bough_error *error);
/* Removes the copies with this quantisation preset of the safetensors models under `folder`, which
 * must have its links resolved. */
bool hub_remove_preset(const char *folder, const char *quant, size_t *count, uint64_t *freed,
                       bough_error *error);
/* Removes the copies whose source model was under `folder` and no longer exists. `folder` must have
 * its links resolved. */
bool hub_remove_orphans(const char *folder, size_t *count, uint64_t *freed, bough_error *error);
