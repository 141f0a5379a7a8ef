/* A vision tower's checkpoint, whose weights are read long after it was opened, and so are checked
 * against their hashes. */
#pragma once

#include "checkpoint/checkpoint.h"

typedef struct tower_files tower_files;

/* `path` is as for checkpoint_open_tower. */
tower_files *tower_open(const family_registry *known, const char *path, bough_error *error);
void tower_close(tower_files *files);

const char *tower_path(const tower_files *files);
const checkpoint *tower_network(const tower_files *files);

/* Hashes the config and every tensor, which it reads. Call it at most once. */
bool tower_fingerprint(tower_files *files, int threads, uint64_t *out, bough_error *error);
/* Reads one whole tensor. After tower_fingerprint, it fails with BOUGH_IO if the tensor has changed
 * since. Its errors name no file, so a server's clients may see them. */
bool tower_read(const tower_files *files, const tensor *weights, void *out, bough_error *error);
/* Returns TOWER_POSITIONS. The first call reads it with tower_read, and later calls share the
 * result. Thread-safe. */
const float *tower_positions(const tower_files *files, bough_error *error);
