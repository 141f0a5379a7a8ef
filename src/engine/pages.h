/* Who holds which of the back end's KV pages and sequence states. One thread uses it. */
#pragma once

#include "engine/loaded.h"

typedef struct {
    const bough_model *model;
    int context;   /* most positions in one sequence; the pool holds at least one such */
    int32_t *free; /* a stack: pages that were used before go first, so memory follows use */
    int free_count;
    int32_t *free_states; /* another such stack, in the same allocation */
    int free_state_count;
} page_pool;

/* One sequence's pages, in slot order. */
typedef struct {
    int32_t *pages; /* the owner's, with room for the sequence at its longest */
    int count;
    int state; /* held while it has pages */
} page_list;

/* Reserves states for `sequences` sequences, and pages for `context` positions of each, or as many
 * as `free_memory` bytes allow. A context of 0 is the model's own, lowered to what fits. */
bool pages_open(page_pool *pool, const bough_model *model, int context, int sequences,
                uint64_t free_memory, bough_error *error);
void pages_close(page_pool *pool);
/* How many sequences, from 1 to `wanted`, have room for their states beside the pages of one
 * context. A context of 0 is the least useful one. */
int pages_most_sequences(const bough_model *model, int context, int wanted, uint64_t free_memory);

int pages_needed(int positions);
/* Extends the list to cover the positions. If too few pages are free, takes none and fails. */
bool pages_cover(page_pool *pool, page_list *list, int positions);
/* Gives back the pages that lie past these positions. */
void pages_trim(page_pool *pool, page_list *list, int positions);
void pages_release(page_pool *pool, page_list *list);
