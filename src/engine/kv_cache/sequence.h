/* The KV pages of a running request. A sequence starts from the longest prefix that the cache has.
 * It then adds to the cache each page that it fills, its snapshots, and finally its partly filled
 * last page. Only the engine's thread calls these functions. */
#pragma once

#include "engine/kv_cache/spacing.h"
#include "engine/kv_cache/store.h"

typedef struct {
    /* The owner sets these. */
    const bough_token *path;
    const cache_mark *marks; /* one for each of its tokens */
    int prompt;              /* the prompt's length */
    bool uncached;           /* it neither reads the cache nor adds to it */
    page_list kv;            /* `pages` is the owner's array */
    int computed;            /* positions whose KV is in `kv`; a pass adds to it */
    /* Set when the sequence starts or jumps to a cached position. The owner then restarts the
     * drafters and clears it. */
    bool moved;

    radix_entry *last; /* the deepest entry that it shares; NULL unless it is running */
    bool loading;      /* it is being loaded from disk, and must stay out of passes */
    snapshot_site next;
    uint64_t serial;   /* unique among all sequences so far */
    int fork;          /* where its path diverged from what the cache had */
    int resumed_at;    /* the furthest position that the cache has given it */
    bool follows_up;   /* it continues an earlier conversation, so it may be continued too */
    double started_at; /* on cache_folder_now() */

    int disk_tries;  /* loads that it may yet start; 0 once it no longer waits for the disk */
    int disk_limit;  /* look-ups stop at this position, because a load failed beyond it */
    bool asked;      /* a disk look-up has been queued for it */
    double asked_at; /* when it first tried to queue that, on clock_seconds() */
    int on_disk;     /* the answer, or NO_ANSWER */
} kv_sequence;

typedef enum {
    SEQUENCE_READY,
    SEQUENCE_ALMOST_READY, /* a look-up has just been sent, which mostly takes microseconds */
    SEQUENCE_WAITING,      /* for a slow look-up, or a load */
} sequence_readiness;

/* In these functions, `length` is the path's length. All but its last token may come from the
 * cache. */

/* How many of the available pages the sequence would take to cover its path. */
int sequence_demand(cache_store *cache, const kv_sequence *self, int length);
/* A state must be free, and sequence_demand pages must be available. */
void sequence_start(cache_store *cache, kv_sequence *self, int length);
/* Call before each prefill pass. It skips ahead over any tokens that the cache has gained, in
 * memory or on disk. */
sequence_readiness sequence_ready(cache_store *cache, kv_sequence *self, int length);
/* Collects the sequence's disk load, if it has ended. A failed load may raise its demand for
 * pages. */
void sequence_finish_load(cache_store *cache, kv_sequence *self, int length);
/* How many rows the next pass may compute without going past the next snapshot's position. */
int sequence_rows_allowed(const kv_sequence *self, int length);

/* Allocates pages for this many positions. Returns false, and takes none, if too few are
 * available. */
bool sequence_cover(cache_store *cache, kv_sequence *self, int positions);
/* Call after each successful pass. It caches full pages, takes any snapshot that is due, and frees
 * a page that held only rejected drafts. */
void sequence_advance(cache_store *cache, kv_sequence *self);
/* Releases the sequence's pages and state to the cache. `sound` is false after a failure, and its
 * last page and state are then not cached. */
void sequence_stop(cache_store *cache, kv_sequence *self, bool sound);
