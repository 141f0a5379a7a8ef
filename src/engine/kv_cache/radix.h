/* The prefix cache's radix tree. Each entry owns one KV page, and lists the tokens whose KV is in
 * it. Here and on disk, a token is a cache_mark.
 *
 * A "whole" entry has PAGE_TOKENS tokens. Sequences share it, and it can have children. Every other
 * entry is a leaf that is copied, never shared. Such a leaf is either the end of a past sequence or
 * a snapshot, which also owns a copy of the sequence's state after those tokens. */
#pragma once

#include "base/list.h"
#include "base/memory.h"
#include "engine/kv_cache/disk/key.h"

typedef struct radix_entry {
    struct radix_entry *parent, *children, *sibling;
    int start, count; /* positions */
    int users;        /* running sequences; 0 unless it is whole */
    int32_t state;    /* a snapshot's chain of pages, or NO_PAGE */
    bool pinned;      /* a snapshot where conversations diverge; thinning never removes it */
    bool resumed;     /* a snapshot from which a sequence has resumed */
    list_link idle;   /* its link in the LRU list, while it has no users */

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
    list_link idle;   /* the LRU list, oldest first; an entry always comes before its parent */
    int idle_pages;
} radix_tree;

typedef struct {
    int length;            /* the tokens that matched */
    radix_entry *last;     /* the deepest whole entry that matched */
    radix_entry *rest;     /* the entry that matches the tokens after `last`, or NULL */
    radix_entry *snapshot; /* the latest snapshot within the match, or NULL */
} radix_match;

bool radix_open(radix_tree *tree, page_pool *pool, bough_error *error);
void radix_close(radix_tree *tree);

static inline int radix_end(const radix_entry *entry) { return entry->start + entry->count; }
static inline bool radix_is_snapshot(const radix_entry *entry) { return entry->state != NO_PAGE; }
int32_t radix_page(const radix_tree *tree, const radix_entry *entry);
/* Whether a path of `length` tokens, which must lead to the entry's parent, continues with all of
 * the entry's tokens. */
bool radix_is_on(const radix_entry *entry, const cache_mark *path, int length);

radix_match radix_find(radix_tree *tree, const cache_mark *path, int length);
/* Finds a child that starts with these tokens, or NULL. With `snapshot`, it must be a snapshot that
 * ends exactly after them. */
radix_entry *radix_child(const radix_entry *parent, const cache_mark *tokens, int count,
                         bool snapshot);

/* Adds an entry, which takes over the page and the state's chain of pages. The parent must be in
 * use. A whole entry starts with one user. */
radix_entry *radix_add(radix_tree *tree, radix_entry *parent, const cache_mark *tokens, int count,
                       int32_t page, int32_t state);
/* Gives an idle leaf's pages back to the pool. */
void radix_remove(radix_tree *tree, radix_entry *entry);
/* Returns the least recently used entry, which is the next to evict, or NULL. */
radix_entry *radix_oldest(const radix_tree *tree);

/* These add and remove one user of one entry. A sequence uses every entry on its path, and must
 * leave the deepest first. */
void radix_use(radix_tree *tree, radix_entry *entry);
void radix_leave(radix_tree *tree, radix_entry *entry);
/* Moves an idle entry to the recent end of the LRU list. Its parent must be in use. */
void radix_touch(radix_tree *tree, radix_entry *entry);
