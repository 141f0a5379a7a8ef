/* What the prefix cache holds, in memory and on disk, and what goes when a page is needed. */
#pragma once

#include "engine/kv_cache/disk/finder.h"
#include "engine/kv_cache/disk/loader.h"
#include "engine/kv_cache/disk/saver.h"

/* Three threads do all of the disk's work, so that the engine's thread never waits for it. */
typedef struct {
    cache_files files;
    disk_finder finding;
    loader loading;
    saver saving;
    uint64_t bound; /* as of the start */
} disk_tier;

typedef struct {
    page_pool pool;
    radix_tree tree;
    uint64_t *borrowers; /* [page]: the serial of the sequence that last took it clean, or 0 */
    uint64_t last_serial;
    int ceiling; /* pages in use, past which cached ones make way for new ones */
    /* The pages that stand for a vision tower's memory. No sequence is promised them, but cached
     * entries may fill them until they are recalled. */
    int loan;
    bool recalled;
    disk_tier *disk;         /* NULL if there is none, */
    bough_error why_no_disk; /* and then the reason, if one was asked for */
} cache_store;

/* Close it after a failure too. */
bool cache_open(cache_store *cache, const kv_cache_config *config, int pages, int states,
                bough_error *error);
/* Trouble with the folder only means going without. `stirred` is called from another thread when
 * cache_poll or a sequence has something to collect. A bound of 0 is chosen from the disk's size.
 */
void cache_open_disk(cache_store *cache, const char *folder, uint64_t bound, callback on_ready);
/* Finishes writing first. No sequence may be left. */
void cache_close(cache_store *cache);

/* Before each pass: sends the look-ups that its planning has asked for, and keeps writing. */
void cache_poll(cache_store *cache);
/* Shrinks the cache, or lets it grow, so that the system keeps `spare` bytes free. */
void cache_fit_system(cache_store *cache, uint64_t free_memory, uint64_t spare);

/* Hands the loan's memory back to the system, for good. */
void cache_recall_loan(cache_store *cache);

/* Pages that are free, or that only the cache holds, less the loan. */
int cache_available(const cache_store *cache);
/* Evicts until this many are free. False, with nothing evicted, if too few are available. */
bool cache_free_pages(cache_store *cache, int count);
/* Removes a snapshot that is no longer worth having, from the disk too. */
void cache_drop_snapshot(cache_store *cache, radix_entry *snapshot);
