/* The allocator for a back end's KV pages and sequence states. Only the engine's thread uses it,
 * except where noted.
 *
 * A page holds the KV of both the model and its drafter. Pages also store the prefix cache's copies
 * of states, so that one pool and one memory limit cover both KV and snapshots.
 *
 * A model with no full-attention layer keeps no KV in pages, which would leave snapshots no room.
 * Its pages are therefore extended by a filler in the host's memory, which only snapshots touch. */
#pragma once

#include "base/memory.h"
#include "engine/kv_cache/config.h"

enum {
    NO_PAGE = -1,
    STRETCH_BYTES = 256 << 10,    /* copied at once; small enough to stay in a core's cache */
    GPU_STRETCH_BYTES = 16 << 20, /* larger, since each copy to or from a GPU has to wait for it */
};

typedef struct {
    kv_cache_config config;
    size_t page_bytes, state_bytes; /* a state does not include the drafter's */
    size_t kv_bytes;                /* the part of a page that is not filler; may be 0 */
    region fillers;                 /* [page] */
    int count, free_count;
    /* Freed pages are reused before untouched ones, so that memory grows only with demand. */
    int32_t returned, untouched;
    int32_t *links;       /* [page]: the next page in the free list, or in a chain */
    bool *dirty;          /* [page]: it holds another sequence's KV, or part of a state */
    int32_t *free_states; /* a stack */
    int free_state_count;
    uint8_t *stretch;
    size_t stretch_bytes;
} page_pool;

/* One sequence's pages, in slot order. */
typedef struct {
    int32_t *pages; /* allocated by the owner, for the sequence's greatest length */
    int count;
    int state;
} page_list;

/* A page, a sequence's state, or a state's copy in the chain of pages that starts at `index`. */
typedef struct {
    enum { PLACE_PAGE, PLACE_STATE, PLACE_CHAIN } kind;
    int32_t index;
} place;

int pages_needed(int positions);
/* The bytes in one page, the drafter's part and any filler included. It is never 0. */
uint64_t pages_size(const kv_cache_config *config);
uint64_t pages_filler_size(const kv_cache_config *config);

/* Close it after a failure too. */
bool pages_open(page_pool *pool, const kv_cache_config *config, int pages, int states,
                bough_error *error);
void pages_close(page_pool *pool);
/* Fails once a device that holds a part of the pages has been lost. Any thread may call it. */
bool pages_check_devices(const page_pool *pool, bough_error *error);

/* A page must be free. It still holds its old bytes, so overwrite it or call pages_clean. */
int32_t pages_take(page_pool *pool);
void pages_clean(page_pool *pool, int32_t page);
/* Frees a page. `dirty` may be false if the page was cleaned and has since held only rejected
 * drafts. */
void pages_give(page_pool *pool, int32_t page, bool dirty);
/* Hands the free pages' memory back to the system. */
void pages_discard_free(page_pool *pool);

int pages_in_chain(const page_pool *pool);
int32_t pages_take_chain(page_pool *pool);
void pages_give_chain(page_pool *pool, int32_t first);

int pages_take_state(page_pool *pool);
void pages_give_state(page_pool *pool, int state);

/* For a page, this leaves out the filler. */
size_t pages_bytes_at(const page_pool *pool, place where);
/* Any thread may call these two, if no pass is using the place and it stays allocated. */
void pages_transfer(const page_pool *pool, place where, transfer move);
void pages_zero(const page_pool *pool, place where, uint8_t *stretch, size_t stretch_bytes);
void pages_copy(page_pool *pages, place to, place from);
