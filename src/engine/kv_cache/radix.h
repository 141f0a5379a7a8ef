/* The tree of cached pages. Each entry owns one page, and holds the tokens whose KV is in it.
 * Here and on disk a token is a cache_mark.
 *
 * A whole entry has PAGE_TOKENS of them; sequences share it, and other entries follow it. Any other
 * is a leaf that is only ever copied from: the end of a past sequence, or a snapshot, which also
 * owns a copy of the sequence's state as it was after those tokens. */
#pragma once

#include "base/list.h"
#include "base/memory.h"
#include "engine/kv_cache/disk/key.h"

typedef struct radix_entry {
    struct radix_entry *parent, *children, *sibling;
    int start, count; /* positions */
    int users;        /* running sequences; 0 unless it is whole */
    int32_t state;    /* a snapshot's chain of pages, or NO_PAGE */
    bool pinned;      /* a snapshot where conversations part, which thinning leaves alone */
    bool resumed;     /* a snapshot from which a sequence has gone on */
    list_link idle;   /* linked while it has no users */

    /* For the disk. */
    cache_key key;
    list_link unsaved;
    bool saving;       /* it is in the batch that is being written */
    bool checked;      /* its file, if there is one, has been read or written since it was added */
    bool worth_saving; /* a snapshot that is likely to be resumed; pages are always saved */
    double used_at;

    cache_mark tokens[PAGE_TOKENS];
} radix_entry;

typedef struct {
    page_pool *pool;
    region entries;   /* [page] */
    radix_entry root; /* whole, and ends at position 0 */
    list_link idle;   /* least recently used first, and so every entry before its parent */
    int idle_pages;
} radix_tree;

typedef struct {
    int length;            /* tokens whose KV is there */
    radix_entry *last;     /* the deepest whole entry among them, */
    radix_entry *rest;     /* and one that starts with the others; NULL if there are none */
    radix_entry *snapshot; /* the latest within them, or NULL */
} radix_match;

bool radix_open(radix_tree *tree, page_pool *pool, bough_error *error);
void radix_close(radix_tree *tree);

static inline int radix_end(const radix_entry *entry) { return entry->start + entry->count; }
static inline bool radix_is_snapshot(const radix_entry *entry) { return entry->state != NO_PAGE; }
int32_t radix_page(const radix_tree *tree, const radix_entry *entry);
/* Whether a path of `length` tokens that leads to the entry's parent goes on with all of its. */
bool radix_is_on(const radix_entry *entry, const cache_mark *path, int length);

radix_match radix_find(radix_tree *tree, const cache_mark *path, int length);
/* A child that starts with these tokens, and is a snapshot at their end if one is wanted. */
radix_entry *radix_child(const radix_entry *parent, const cache_mark *tokens, int count,
                         bool snapshot);

/* Gives the tree a page and a chain, under a parent in use. A whole entry starts with one user. */
radix_entry *radix_add(radix_tree *tree, radix_entry *parent, const cache_mark *tokens, int count,
                       int32_t page, int32_t state);
/* Gives an idle leaf's pages back to the pool. */
void radix_remove(radix_tree *tree, radix_entry *entry);
/* The next to evict, or NULL. */
radix_entry *radix_oldest(const radix_tree *tree);

/* Each concerns one entry. A sequence uses a whole path, and leaves it from the deep end. */
void radix_use(radix_tree *tree, radix_entry *entry);
void radix_leave(radix_tree *tree, radix_entry *entry);
/* Makes an entry under a parent in use the most recent, if it is idle. */
void radix_touch(radix_tree *tree, radix_entry *entry);
