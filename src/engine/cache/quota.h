/* Keeps the cache's folder within its bound, by removing the files that were used longest ago.
 * Other models and other processes share the folder, so it trusts its own count only briefly. */
#pragma once

#include "base/error.h"

#include <stdatomic.h>
#include <sys/stat.h>

enum { KEY_DIGITS = 32, CACHE_NAME_BYTES = KEY_DIGITS + sizeof ".state" };

/* One thread uses it; any may read `used`. */
typedef struct {
    int folder; /* a descriptor, borrowed */
    uint64_t bound;
    atomic_uint_fast64_t used;
    double counted_until; /* on clock_seconds() */
    double oldest;        /* when the file that would go next was used, as of the last count */
} disk_quota;

/* A bound of 0 is chosen from the size of the disk. */
void quota_start(disk_quota *quota, int folder, uint64_t bound);
/* Makes room for a file and counts it, at the expense of none that was used after `used_at`. */
bool quota_claim(disk_quota *quota, uint64_t bytes, double used_at);
/* Removes a file, if it is there. */
void quota_remove(disk_quota *quota, const char *name);

/* A file's time of use is its modification time, in seconds since 1970. */
double quota_now(void);
void quota_mark(int descriptor, double used_at);
