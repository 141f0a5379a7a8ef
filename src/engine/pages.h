/* Who holds which of the back end's KV pages. One thread uses it. */
#pragma once

#include "engine/loaded.h"

typedef struct {
    backend *device;
    int context;   /* most positions in one sequence; the pool holds at least one such */
    int32_t *free; /* a stack: pages that were used before go first, so memory follows use */
    int free_count;
} page_pool;

/* One sequence's pages, in slot order. */
typedef struct {
    int32_t *pages; /* the owner's, with room for the sequence at its longest */
    int count;
} page_list;

/* Reserves pages for `sequences` sequences of `context` positions, or as many as `free_memory`
 * bytes allow. A context of 0 is the model's own, lowered to what fits. */
bool pages_open(page_pool *pool, const bough_model *model, int context, int sequences,
                uint64_t free_memory, bough_error *error);
void pages_close(page_pool *pool);

int pages_needed(int positions);
/* Extends the list to cover the positions. If too few pages are free, takes none and fails. */
bool pages_cover(page_pool *pool, page_list *list, int positions);
void pages_release(page_pool *pool, page_list *list);
