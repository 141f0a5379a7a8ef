/* Looks paths up on the disk, a batch at a time, on a thread of its own: a look-up then waits
 * neither for a long load nor for a write. The engine's thread makes every call here. */
#pragma once

#include "base/background_job.h"
#include "engine/kv_cache/disk/files.h"

enum { FOUND_AT_ONCE = 256, NO_ANSWER = -1 };

/* How far along positions [from, to) of a path would the disk let it resume? */
typedef struct {
    cache_key before; /* of `from`, which starts a page */
    int from, to;
    int in_memory; /* the pages up to here need no file */
    int *answer;   /* gets that position, or 0; NULL once nobody waits for it */
} disk_query;

typedef struct {
    const cache_files *files;
    background_job searcher;
    bool sent; /* the batch is out, or its answers have not been handed over */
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

/* Adds to the next batch. False if it cannot be asked yet. */
bool finder_ask(disk_finder *self, disk_query query, const cache_mark *path);
/* Before an answer's place goes away. */
void finder_withdraw(disk_finder *self, const int *answer);
void finder_send(disk_finder *self);
/* Hands over the answers of a batch that has ended. */
void finder_collect(disk_finder *self);
