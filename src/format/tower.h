/* A vision tower's files, whatever their format, as one config and one table of named tensors.
 *
 * Conventions are Hugging Face's, and tower_names.c has the names. Queries, keys and values are
 * apart. "patch.weight" is F32, [output][channel][y][x], summed over its frames. Opening reads and
 * checks the headers only. */
#pragma once

#include "format/tower_config.h"

/* The table of learned positions: F32, with table_side squared rows of `hidden`. */
#define TOWER_POSITIONS "positions.weight"

typedef struct tower tower;

/* Whether the model's own files hold one. */
bool tower_is_in(const checkpoint *model);
/* `path` is an mmproj GGUF, or a safetensors folder with a tower beside its model. */
tower *tower_open(const char *path, bough_error *error);
void tower_close(tower *files);

const char *tower_path(const tower *files);
const tower_config *tower_shape(const tower *files);
/* A hash that changes with the files. */
uint64_t tower_fingerprint(const tower *files);

/* NULL if there is no such tensor. */
const tensor *tower_find(const tower *files, const char *name);
/* NULL past the last. */
const tensor *tower_tensor(const tower *files, size_t index);
