/* A running request's pages: it starts from all that the cache has of its path, and hands the cache
 * each page that it fills, its snapshots, and at last its end. The engine's thread alone. */
#pragma once

#include "engine/kv_cache/spacing.h"
#include "engine/kv_cache/store.h"

typedef struct {
    /* The owner sets these. */
    const bough_token *path;
    const cache_mark *marks; /* one for each of its tokens */
    int prompt;              /* its length */
    bool uncached;           /* it neither reads the cache nor adds to it */
    page_list kv;            /* `pages` is the owner's array */
    int computed;            /* positions whose KV is in `kv`; a pass adds to it */
    bool moved; /* it starts or resumes here: the owner restarts the drafters, and clears this */

    radix_entry *last; /* the deepest that it shares; NULL unless it is running */
    bool loading;      /* from disk: until then no pass may have it */
    snapshot_site next;
    uint64_t serial;   /* tells it from all sequences before it */
    int fork;          /* where its path left what the cache had */
    int resumed_at;    /* the furthest position that the cache has given it */
    bool follows_up;   /* it resumed a conversation, which is therefore likely to go on again */
    double started_at; /* on cache_folder_now() */

    int disk_tries;  /* loads that it may yet start; 0 once it no longer waits for the disk */
    int disk_limit;  /* a load has failed on the way to anything further */
    bool asked;      /* the disk has been asked how far along the path it could resume */
    double asked_at; /* on clock_seconds(), from when it first tried to ask */
    int on_disk;     /* the answer, or NO_ANSWER */
} kv_sequence;

typedef enum {
    SEQUENCE_READY,
    SEQUENCE_ALMOST_READY, /* a look-up has just been sent, which mostly takes microseconds */
    SEQUENCE_WAITING,      /* for a slow look-up, or a load */
} sequence_readiness;

/* In each of these, `length` is the path's. All but its last token may come from the cache. */

/* Pages that the sequence would take from those available, to cover its path. */
int sequence_demand(cache_store *cache, const kv_sequence *self, int length);
/* A state must be free, and its demand must be available. */
void sequence_start(cache_store *cache, kv_sequence *self, int length);
/* Before a pass that would read its prompt: skips what the cache has gained, in memory or on disk.
 */
sequence_readiness sequence_ready(cache_store *cache, kv_sequence *self, int length);
/* Takes in its load, if one has ended. After one that failed, its demand may be greater. */
void sequence_finish_load(cache_store *cache, kv_sequence *self, int length);
/* How many rows the next pass may give it, so as to end where a snapshot is due. */
int sequence_rows_allowed(const kv_sequence *self, int length);

/* Takes pages up to these positions; none if too few are available. */
bool sequence_cover(cache_store *cache, kv_sequence *self, int positions);
/* After each pass that went well for it. Gives back a page that held only guesses. */
void sequence_advance(cache_store *cache, kv_sequence *self);
/* Gives up its pages and state. They are cached, unless a failure has left them in doubt. */
void sequence_stop(cache_store *cache, kv_sequence *self, bool sound);
