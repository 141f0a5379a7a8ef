/* A vision tower's files, whatever their format, as one config and one table of named tensors.
 *
 * Conventions are Hugging Face's, and tower_names.c has the names. Q, K and V are separate tensors,
 * even if the file fuses them. "patch.weight" is F32, [output][channel][y][x], summed over its
 * frames. Opening reads and checks the headers only. */
#pragma once

#include "checkpoint/tower/tower_config.h"

/* The table of learned positions: F32, with table_side squared rows of `hidden`. */
#define TOWER_POSITIONS "positions.weight"

typedef struct tower tower;

/* Whether the model's own files hold a vision tower. */
bool tower_is_in(const checkpoint *model);
/* `path` is an mmproj GGUF, or a safetensors folder with a tower beside its model. */
tower *tower_open(const char *path, bough_error *error);
void tower_close(tower *files);

const char *tower_path(const tower *files);
const tower_config *tower_shape(const tower *files);

/* NULL if there is no such tensor. */
const tensor *tower_find(const tower *files, const char *name);
/* NULL past the last. */
const tensor *tower_tensor(const tower *files, size_t index);

/* Hashes the config and every tensor, which it reads. Call it at most once. */
bool tower_fingerprint(tower *files, int threads, uint64_t *out, bough_error *error);
/* Reads one whole tensor. After tower_fingerprint, it fails with BOUGH_IO if the tensor has changed
 * since. Its errors name no file, so a server's clients may see them. */
bool tower_read(const tower *files, const tensor *weights, void *out, bough_error *error);
/* Returns TOWER_POSITIONS. The first call reads it with tower_read, and later calls share the
 * result. Thread-safe. */
const float *tower_positions(const tower *files, bough_error *error);
