/* An entry's file: a page, and after it a snapshot's state, as sealed records. Its name and its
 * cipher's key both come from the key of the path through it, so it needs no index and holds no
 * token. It is written in place, with no lock: whatever is short or damaged counts as missing.
 *
 * Once the folder is open, only the disk's own threads call these. */
#pragma once

#include "engine/kv_cache/disk/lease.h"
#include "engine/kv_cache/disk/quota.h"
#include "engine/kv_cache/disk/seal.h"

typedef struct {
    const page_pool *pool;
    int folder; /* a descriptor */
} cache_files;

typedef struct {
    cache_file_kind kind;
    cache_key key;
    place page, state;
    page_lease *lease; /* of those two */
} stored_entry;

bool files_open(cache_files *files, const page_pool *pool, const char *folder, bough_error *error);
void files_close(cache_files *files);

uint64_t files_bytes(const cache_files *files, cache_file_kind kind);
cache_file_name files_name(cache_file_kind kind, cache_key key);
/* Whether the file is there, whole and not expired. It reads none of it. */
bool files_have(const cache_files *files, cache_file_kind kind, cache_key key);

/* A failed read may have filled a part of the entry, but only with bytes that were sealed for it.
 * A damaged file is removed. */
bool files_read(const cache_files *files, const stored_entry *entry, sealer *cipher);
/* Whether files_read would succeed. It leaves the entry's places alone. */
bool files_verify(const cache_files *files, const stored_entry *entry, sealer *cipher);
/* Replaces any file that is there. It fails only through the disk's fault: a file that the quota
 * has no room for, or whose lease is revoked, is just left out. */
bool files_write(const cache_files *files, const stored_entry *entry, double used_at,
                 disk_quota *quota, sealer *cipher, bough_error *error);
