/* The cache's files. KEY.kv is a whole page, under the key of the path through it. KEY.state is a
 * snapshot, under the key of the whole pages before it; so there is at most one to a page, and
 * finding it takes no index.
 *
 * A file is a header with the key and the tokens, the page, a snapshot's state, and a 64-bit
 * XXH3 sum of all that. It is written in place, with no lock: whatever is short, foreign or damaged
 * counts as missing. */
#pragma once

#include "engine/cache/key.h"
#include "engine/cache/quota.h"

typedef struct {
    const page_pool *pool;
    int folder; /* a descriptor */
} cache_files;

/* A whole page, or with fewer tokens a snapshot. */
typedef struct {
    cache_key before;
    int count;
    cache_mark tokens[PAGE_TOKENS];
    place page, state;
} stored_entry;

/* Makes the folder if need be, for this user alone. */
bool files_open(cache_files *files, const page_pool *pool, const char *folder, bough_error *error);
void files_close(cache_files *files);

/* These two read no more than a header. */
bool files_have_page(const cache_files *files, cache_key through);
/* How many of the tokens the snapshot after `before` holds; -1 if it is missing or another's. */
int files_snapshot(const cache_files *files, cache_key before, const cache_mark *tokens, int count);

/* These move the bytes through `stretch`, which holds STRETCH_BYTES. A failed read leaves rubbish
 * in the entry's page and zeros in its state, and removes the file. */
bool files_read(const cache_files *files, const stored_entry *entry, uint8_t *stretch);
/* Only marks the file as used if it is there, or an earlier snapshot of the same path is. */
void files_write(const cache_files *files, const stored_entry *entry, double used_at,
                 disk_quota *quota, uint8_t *stretch);
void files_remove_snapshot(const cache_files *files, const stored_entry *entry, disk_quota *quota);
