/* Looks up token paths in the disk cache, a batch at a time. It has its own thread, so that a
 * look-up never waits for a long load or a write. Only the engine's thread calls these
 * functions. */
#pragma once

#include "base/background_job.h"
#include "engine/kv_cache/disk/files.h"

enum { FOUND_AT_ONCE = 256, NO_ANSWER = -1 };

/* Asks for the furthest position in a path's range [from, to] at which the disk cache can
 * resume. */
typedef struct {
    cache_key before; /* the key of the path up to `from`, which starts a page */
    int from, to;
    int in_memory; /* the pages up to here need no file */
    int *answer;   /* receives that position, or 0; NULL once the query is withdrawn */
} disk_query;

typedef struct {
    const cache_files *files;
    background_job searcher;
    bool sent; /* the batch is running, or its answers have not been collected */
    struct {
        disk_query query;
        size_t first_mark;
        int found;
    } jobs[FOUND_AT_ONCE];
    int job_count;
    cache_mark *marks; /* the jobs' own copies, since a request may end at any time */
    size_t mark_count, mark_capacity;
} disk_finder;

/* `finished` is called from the searching thread after each batch. */
bool finder_open(disk_finder *self, const cache_files *files, callback finished,
                 bough_error *error);
/* A zeroed one may be closed too. */
void finder_close(disk_finder *self);

/* Adds a query to the next batch. Returns false if the finder is busy or full; try again later. */
bool finder_ask(disk_finder *self, disk_query query, const cache_mark *path);
/* Cancels a query. Call it before the memory that `answer` points at is freed. */
void finder_withdraw(disk_finder *self, const int *answer);
void finder_send(disk_finder *self);
/* Delivers the answers, if the batch has finished. */
void finder_collect(disk_finder *self);
