/* The prepared copies under BOUGH_HOME, as `list` and `rm` see them. */
#pragma once

#include "checkpoint/quant_cache/folder.h"

bool hub_list_copies(quant_cache_entries *out, bough_error *error);
/* Removes the copies of the model at this path, which need not exist any more. */
bool hub_remove_copies_of(const char *path, size_t *count, uint64_t *freed, bough_error *error);
/* Removes the copies in this mix of the safetensors models below this real path. */
bool hub_remove_preset(const char *folder, const char *quant, size_t *count, uint64_t *freed,
                       bough_error *error);
/* Removes the copies whose model lay below this real path and is gone. */
bool hub_remove_orphans(const char *folder, size_t *count, uint64_t *freed, bough_error *error);
