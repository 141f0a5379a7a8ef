#include "checkpoint/tower/tower.h"

#include "base/memory.h"
#include "checkpoint/fingerprint.h"

#include <stdatomic.h>
#include <xxhash.h>

struct tower_files {
    char *path;
    checkpoint *network;
    uint64_t *hashes;           /* of each tensor, once tower_fingerprint has been taken */
    _Atomic(float *) positions; /* see tower_positions */
};

tower_files *tower_open(const family_registry *known, const char *path, bough_error *error) {
    tower_files *files = NEW(tower_files, error);
    if (files) files->path = memory_text(path, strlen(path), error);
    if (files && files->path) files->network = checkpoint_open_tower(known, path, error);
    if (files && files->network) return files;
    tower_close(files);
    return NULL;
}

void tower_close(tower_files *files) {
    if (!files) return;
    checkpoint_close(files->network);
    free(files->hashes);
    free(files->positions);
    free(files->path);
    free(files);
}

const char *tower_path(const tower_files *files) { return files->path; }
const checkpoint *tower_network(const tower_files *files) { return files->network; }

/* The tensors' names and shapes cover the remaining settings. */
static uint64_t hash_settings(const model_config *config) {
    uint64_t hash = XXH3_64bits(config->architecture, strlen(config->architecture));
    hash = XXH3_64bits_withSeed(&config->tower, sizeof config->tower, hash);
    hash = XXH3_64bits_withSeed(&config->norm_epsilon, sizeof config->norm_epsilon, hash);
    return fingerprint_add(hash, (uint64_t)config->heads);
}

bool tower_fingerprint(tower_files *files, int threads, uint64_t *out, bough_error *error) {
    INVARIANT(!files->hashes);
    size_t count = checkpoint_tensor_count(files->network);
    const tensor **all = NEW_ARRAY(const tensor *, count, error);
    files->hashes = NEW_ARRAY(uint64_t, count, error);
    for (size_t i = 0; all && i < count; i++) all[i] = checkpoint_tensor(files->network, i);
    bool ok =
        all && files->hashes &&
        fingerprint_tensors(all, count, (scan_settings){.threads = threads}, files->hashes, error);
    *out = hash_settings(checkpoint_config(files->network));
    for (size_t i = 0; ok && i < count; i++)
        *out = fingerprint_add(fingerprint_add_shape(*out, all[i]), files->hashes[i]);
    free((void *)all);
    return ok;
}

bool tower_read(const tower_files *files, const tensor *weights, void *out, bough_error *error) {
    size_t index = 0;
    while (checkpoint_tensor(files->network, index) != weights) index++;
    bough_error why = {0};
    if (tensor_read(weights, 0, weights->rows, out, &why) &&
        (!files->hashes ||
         fingerprint_rows(weights, 0, weights->rows, out) == files->hashes[index]))
        return true;
    if (why.status == BOUGH_NO_MEMORY) return FAIL_MEMORY(error);
    return FAIL(error, BOUGH_IO,
                "the vision tower's file %s since the model was loaded; restart to load it again",
                why.status == BOUGH_IO ? "has become unreadable" : "has changed");
}

const float *tower_positions(const tower_files *files, bough_error *error) {
    _Atomic(float *) *shared = &((tower_files *)files)->positions;
    float *known = atomic_load(shared);
    if (known) return known;
    const tensor *stored = checkpoint_find(files->network, TOWER_POSITIONS);
    float *table = NEW_ARRAY(float, (size_t)(stored->rows * stored->columns), error);
    if (table && tower_read(files, stored, table, error) &&
        atomic_compare_exchange_strong(shared, &known, table))
        return table;
    free(table);
    return known;
}
