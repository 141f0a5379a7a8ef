/* The folder of prepared copies: their names, their headers, and who may write one.
 *
 * A copy is FOLDER/HASH-MIX.prepared, where HASH is that of the model's path. Until it is complete
 * its name ends in .partial, and its writer holds a flock() on it. A partial file that nobody holds
 * is a leftover. */
#pragma once

#include "base/file.h"
#include "base/folder.h"

enum { QUANT_CACHE_FORMAT_VERSION = 2 };

/* A copy's first bytes, little-endian. Later versions keep this part, so that any can be listed. */
typedef struct {
    char magic[8];
    uint64_t version;
    uint64_t key; /* of all that the contents depend on */
    char quant_preset[16];
    char source[PATH_BYTES]; /* the model, as quant_cache_source spells it */
} quant_cache_header;

/* A model's absolute path. A file's own link is not followed: in a cache it leads to a hash. */
bool quant_cache_source(char out[PATH_BYTES], const char *model, bough_error *error);

/* One model's place under one mix. */
typedef struct {
    quant_cache_header header; /* the caller fills in the key */
    char path[PATH_BYTES], partial[PATH_BYTES];
} quant_cache_place;

bool quant_cache_locate(quant_cache_place *out, const char *folder, const char *model,
                        const char *quant_preset, bough_error *error);
/* Returns a descriptor of the emptied partial file, the caller's alone until closed, or -1.
 * Waits for another writer for as long as that one advances. */
int quant_cache_claim(const quant_cache_place *place, bough_error *error);
/* Removes the leftovers, as far as it can. */
void quant_cache_sweep(const char *folder);

typedef struct {
    char *path;
    quant_cache_header header; /* if it is unreadable, the mix is empty and the source is `path` */
    uint64_t bytes;
    bool complete;
} quant_cache_entry;

typedef struct {
    quant_cache_entry *items; /* sorted by source and mix */
    size_t count, capacity;
} quant_cache_entries;

bool quant_cache_list(const char *folder, quant_cache_entries *out, bough_error *error);
void quant_cache_entries_free(quant_cache_entries *entries);
/* Adds its size to *freed. A copy that is being written gives BOUGH_BUSY. */
bool quant_cache_remove(const quant_cache_entry *entry, uint64_t *freed, bough_error *error);
