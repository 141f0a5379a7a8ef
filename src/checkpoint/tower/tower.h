/* A vision tower's files, whatever their format, as one config and one table of named tensors.
 *
 * Conventions are Hugging Face's, and tower_names.c has the names. Queries, keys and values are
 * apart. "patch.weight" is F32, [output][channel][y][x], summed over its frames. Opening reads and
 * checks the headers only. */
#pragma once

#include "checkpoint/tower/tower_config.h"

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

/* NULL if there is no such tensor. */
const tensor *tower_find(const tower *files, const char *name);
/* NULL past the last. */
const tensor *tower_tensor(const tower *files, size_t index);

/* Reads every tensor, for a hash of them and the config. Call it at most once. */
bool tower_fingerprint(tower *files, int threads, uint64_t *out, bough_error *error);
/* Reads one whole tensor. Once the fingerprint has been taken, it fails with BOUGH_IO unless the
 * tensor is still what it was then. Its errors name no file, so a server's clients may see them. */
bool tower_read(const tower *files, const tensor *weights, void *out, bough_error *error);
/* TOWER_POSITIONS, which the first call reads in that way and later ones share. Thread-safe. */
const float *tower_positions(const tower *files, bough_error *error);
