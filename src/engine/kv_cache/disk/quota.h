/* Limits the size of the disk cache's folder by LRU eviction.
 *
 * Processes with different bounds may share the folder. The folder as a whole is limited to the
 * largest bound used within the expiry time, and each process's own files are limited to its own
 * bound. A process with a small bound therefore never evicts what one with a larger bound has
 * stored. Since other processes write too, the folder is recounted often. */
#pragma once

#include "engine/kv_cache/disk/folder.h"

#include <stdatomic.h>

/* One thread uses it; any may read `used` and set `deadline`. */
typedef struct {
    int folder; /* a descriptor, borrowed */
    uint64_t own_bound, folder_bound;
    atomic_uint_fast64_t used; /* by the whole folder */
    _Atomic double deadline;   /* for counting the folder, as in cache_folder_list */
    uint64_t own_used;
    cache_file_list own;  /* the files that this process wrote; only their names count */
    double counted_until; /* when the count goes stale, on clock_seconds() */
    double oldest;        /* the last use of the next file to evict, as of the last count */
} disk_quota;

/* A bound of 0 is chosen from the size of the disk. A zeroed quota may be closed too. */
void quota_open(disk_quota *quota, int folder, uint64_t bound);
void quota_close(disk_quota *quota);

/* Its own bound, or less if the disk is nearly full. */
uint64_t quota_limit(const disk_quota *quota);
/* Fails if the disk itself, whatever the bounds, has no room for a cache of so many bytes. */
bool quota_check_disk(const disk_quota *quota, uint64_t bytes, bough_error *error);

/* Makes room for a file and counts it. It never evicts a file that was used after `used_at`. */
bool quota_claim(disk_quota *quota, const cache_file_name *name, uint64_t bytes, double used_at);
/* Removes a file, if it is there. */
void quota_remove(disk_quota *quota, const cache_file_name *name);
/* Counts the folder anew, which also removes what has expired. */
void quota_refresh(disk_quota *quota);
