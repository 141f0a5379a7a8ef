/* The file of one cache entry holds a KV page, followed by the state if it is a snapshot, as
 * encrypted records. The file's name and its encryption key are both derived from the entry's cache
 * key, so the folder needs no index and stores no tokens. Files are written in place without
 * locking: a short or damaged file counts as missing.
 *
 * Once the folder is open, only the disk cache's background threads call these functions. */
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
    page_lease *lease; /* covers `page` and `state` */
} stored_entry;

bool files_open(cache_files *files, const page_pool *pool, const char *folder, bough_error *error);
void files_close(cache_files *files);

/* 0 for a page that holds no KV. It needs no file, so it is always found and read. */
uint64_t files_bytes(const cache_files *files, cache_file_kind kind);
cache_file_name files_name(cache_file_kind kind, cache_key key);
/* Whether the file exists, has the right size and has not expired. Its contents are not read. */
bool files_have(const cache_files *files, cache_file_kind kind, cache_key key);

/* A failed read may have filled part of the entry, but only with authenticated bytes. A damaged
 * file is removed. */
bool files_read(const cache_files *files, const stored_entry *entry, sealer *cipher);
/* Whether files_read would succeed. It does not change the entry's page or state. */
bool files_verify(const cache_files *files, const stored_entry *entry, sealer *cipher);
/* Replaces any existing file. It fails only on a disk error: a file that exceeds the quota, or
 * whose lease is revoked, is silently skipped. */
bool files_write(const cache_files *files, const stored_entry *entry, double used_at,
                 disk_quota *quota, sealer *cipher, bough_error *error);
