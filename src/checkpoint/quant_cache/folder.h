/* The folder of the quant cache: the names and headers of quantised copies, and their locks.
 *
 * A copy is FOLDER/HASH-PRESET.prepared, where HASH is a hash of the model's path. Until it is
 * complete its name ends in .partial, and its writer holds a flock() on it. A partial file that is
 * not locked was left by an interrupted load. */
#pragma once

#include "base/file.h"
#include "base/folder.h"

enum { QUANT_CACHE_FORMAT_VERSION = 2 };

/* A copy's first bytes, little-endian. Later versions must keep this part, so that copies of any
 * version can be listed. */
typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t key; /* a hash of all that the contents depend on */
    char quant_preset[16];
    char source[PATH_BYTES]; /* the model, as quant_cache_source spells it */
} quant_cache_header;

/* Makes a model's path absolute. If the file itself is a link, it is not followed, because in the
 * Hugging Face cache it leads to a blob that is named by its hash. */
bool quant_cache_source(char out[PATH_BYTES], const char *model, bough_error *error);

/* The paths and header of the copy for one model and one quantisation preset. */
typedef struct {
    quant_cache_header header; /* the caller fills in the key */
    char path[PATH_BYTES], partial[PATH_BYTES];
} quant_cache_place;

bool quant_cache_locate(quant_cache_place *out, const char *folder, const char *model,
                        const char *quant_preset, bough_error *error);
/* Locks and empties the partial file, and returns its descriptor, or -1. The lock lasts until the
 * descriptor is closed. Waits for another writer for as long as that one makes progress. */
int quant_cache_claim(const quant_cache_place *place, bough_error *error);
/* Removes the partial files that no process has locked, ignoring errors. */
void quant_cache_sweep(const char *folder);

typedef struct {
    char *path;
    /* If the header is unreadable, its preset is empty and its source is `path`. */
    quant_cache_header header;
    uint64_t bytes;
    bool complete;
} quant_cache_entry;

typedef struct {
    quant_cache_entry *items; /* sorted by source and preset */
    size_t count, capacity;
} quant_cache_entries;

bool quant_cache_list(const char *folder, quant_cache_entries *out, bough_error *error);
void quant_cache_entries_free(quant_cache_entries *entries);
/* Adds its size to *freed. A copy that is being written gives BOUGH_BUSY. */
bool quant_cache_remove(const quant_cache_entry *entry, uint64_t *freed, bough_error *error);
