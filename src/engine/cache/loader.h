/* Reads a path's pages and snapshot from disk on a thread of its own, while passes go on. The
 * engine's thread makes every call here. */
#pragma once

#include "base/errand.h"
#include "engine/cache/files.h"
#include "engine/cache/radix.h"

/* Positions [from, to) of a path, into a sequence's own pages and state. */
typedef struct {
    const cache_mark *path;
    page_list kv;
    cache_key before; /* of `from`, which starts a page */
    int from, to;
} load_job;

typedef struct {
    const cache_files *files;
    errand reader;
    load_job job;
    atomic_bool cancelled;
    int reached;   /* the end of the whole pages that were read, or `to` */
    bool complete; /* all was read, the state too */
    uint8_t stretch[STRETCH_BYTES];
} loader;

/* `finished` is called from the reading thread after each job. */
bool loader_open(loader *self, const cache_files *files, callback finished, bough_error *error);

/* The furthest position, up to `length`, at which the disk would let the path resume; or 0. It
 * looks on from the whole entry `start`, and takes the pages up to `in_memory` as given. */
int loader_reach(const loader *self, const radix_entry *start, int in_memory,
                 const cache_mark *path, int length);

void loader_send(loader *self, load_job job);
/* Returns once the job has stopped. */
void loader_cancel(loader *self);
