/* Loads a path's pages and snapshot from disk on background threads, while passes continue. Only
 * the engine's thread calls these functions. */
#pragma once

#include "base/background_job.h"
#include "engine/kv_cache/disk/files.h"

/* Loads positions [from, to) of a path into a sequence's own pages and state. */
typedef struct {
    const cache_mark *path;
    page_list kv;
    cache_key before; /* the key of the path up to `from`, which starts a page */
    int from, to;
} load_job;

typedef struct {
    int reached;   /* the end of the whole pages that were read, or `to` */
    bool complete; /* all was read, the state too */
} load_result;

/* Several files are read at once, so that waiting for the disk overlaps with decrypting. */
enum { LOADER_THREADS = 4 };

/* Reads every LOADER_THREADS-th file of a job. */
typedef struct {
    struct loader *owner;
    background_job thread;
    atomic_size_t next; /* the first of its files that it has not read */
    page_lease lease;
    sealer cipher;
} file_reader;

typedef struct loader {
    const cache_files *files;
    bool taken; /* a job has been sent, and its result not yet collected */
    /* The job's files, listed beforehand, since its request may end at any time. */
    stored_entry *entries;
    size_t entry_count, entry_capacity;
    int from, to;
    atomic_size_t needed; /* `entry_count`, or the index of a file that could not be read */
    file_reader readers[LOADER_THREADS];
} loader;

/* `finished` is called from each reading thread after its part of a job. */
bool loader_open(loader *self, const cache_files *files, callback finished, bough_error *error);
/* A zeroed one may be closed too. */
void loader_close(loader *self);

bool loader_is_free(loader *self);
void loader_send(loader *self, load_job job);
bool loader_has_ended(loader *self);
/* Revokes the job's leases at once, whether or not it has ended, and reports how far it got. */
load_result loader_collect(loader *self);
