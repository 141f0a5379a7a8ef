/* The prefix cache: its page pool, its radix tree, its disk tier, and LRU eviction. */
#pragma once

#include "engine/kv_cache/disk/finder.h"
#include "engine/kv_cache/disk/loader.h"
#include "engine/kv_cache/disk/saver.h"

/* Background threads do all of the disk's work, so that the engine's thread never waits for it. */
typedef struct {
    cache_files files;
    disk_finder finding;
    loader loading;
    saver saving;
    uint64_t bound; /* the size limit when the cache was opened */
} disk_tier;

typedef struct {
    page_pool pool;
    radix_tree tree;
    uint64_t *borrowers; /* [page]: the serial of the sequence that last cleaned it, or 0 */
    uint64_t last_serial;
    int ceiling; /* above this many pages in use, new pages evict cached ones */
    /* This many pages borrow the vision tower's memory until the first image arrives. They are
     * never promised to a sequence, but cached entries may use them until they are recalled. */
    int loan;
    bool recalled;
    disk_tier *disk;         /* NULL if there is no disk cache */
    bough_error why_no_disk; /* set if one was asked for, but could not be opened */
} cache_store;

/* Close it after a failure too. */
bool cache_open(cache_store *cache, const kv_cache_config *config, int pages, int states,
                bough_error *error);
/* If the folder cannot be used, the cache stays in memory and `why_no_disk` says why. `on_ready` is
 * called from another thread when cache_poll or a sequence has something to collect. A bound of 0
 * is chosen from the disk's size. */
void cache_open_disk(cache_store *cache, const char *folder, uint64_t bound, callback on_ready);
/* Finishes writing first. No sequence may be left. */
void cache_close(cache_store *cache);

/* Call before each pass. It sends the disk look-ups that scheduling has queued, and starts the next
 * writes. */
void cache_poll(cache_store *cache);
/* Shrinks the cache, or lets it grow, so that the system keeps `spare` bytes free. */
void cache_fit_system(cache_store *cache, uint64_t free_memory, uint64_t spare);

/* Frees the KV pages that were borrowing the vision tower's memory. */
void cache_recall_loan(cache_store *cache);

/* Counts the pages that are free or evictable, less the loan. */
int cache_available(const cache_store *cache);
/* Evicts until this many are free. False, with nothing evicted, if too few are available. */
bool cache_free_pages(cache_store *cache, int count);
/* Removes a snapshot that is no longer worth having, from the disk too. */
void cache_drop_snapshot(cache_store *cache, radix_entry *snapshot);
