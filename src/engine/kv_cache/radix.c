#include "engine/kv_cache/radix.h"

bool radix_open(radix_tree *tree, page_pool *pool, bough_error *error) {
    *tree = (radix_tree){pool, .root = {.start = -PAGE_TOKENS, PAGE_TOKENS, 1, NO_PAGE}};
    list_init(&tree->idle);
    return region_open(&tree->entries, (size_t)pool->count * sizeof(radix_entry), false, error);
}

void radix_close(radix_tree *tree) { region_close(&tree->entries); }

int32_t radix_page(const radix_tree *tree, const radix_entry *entry) {
    return (int32_t)(entry - (const radix_entry *)tree->entries.data);
}

static int pages_of(const radix_tree *tree, const radix_entry *entry) {
    return 1 + (radix_is_snapshot(entry) ? pages_in_chain(tree->pool) : 0);
}

/* ---- Finding ---- */

static int agreeing(const radix_entry *entry, const cache_mark *tokens, int count) {
    int same = 0, most = MIN(count, entry->count);
    while (same < most && entry->tokens[same] == tokens[same]) same++;
    return same;
}

bool radix_is_on(const radix_entry *entry, const cache_mark *path, int length) {
    return agreeing(entry, path + entry->start, length - entry->start) == entry->count;
}

/* Matches the path against the children of match->last. Returns the whole page that the path passes
 * through, or NULL. */
static radix_entry *match_page(radix_match *match, const cache_mark *path, int length) {
    radix_entry *through = NULL;
    int start = match->length = radix_end(match->last);
    match->rest = NULL;
    for (radix_entry *child = match->last->children; child; child = child->sibling) {
        int same = agreeing(child, path + start, length - start);
        if (same == PAGE_TOKENS) through = child;
        if (start + same > match->length) {
            match->length = start + same;
            match->rest = child;
        }
        if (radix_is_snapshot(child) && same == child->count &&
            (!match->snapshot || radix_end(child) > radix_end(match->snapshot)))
            match->snapshot = child;
    }
    return through;
}

radix_match radix_find(radix_tree *tree, const cache_mark *path, int length) {
    radix_match match = {.last = &tree->root};
    for (radix_entry *next; (next = match_page(&match, path, length));) match.last = next;
    return match;
}

radix_entry *radix_child(const radix_entry *parent, const cache_mark *tokens, int count,
                         bool snapshot) {
    radix_entry *child = parent->children;
    while (child && !(agreeing(child, tokens, count) == count &&
                      (!snapshot || (radix_is_snapshot(child) && child->count == count))))
        child = child->sibling;
    return child;
}

/* ---- Changing ---- */

void radix_use(radix_tree *tree, radix_entry *entry) {
    if (entry->users++) return;
    list_unlink(&entry->idle);
    tree->idle_pages--;
}

void radix_leave(radix_tree *tree, radix_entry *entry) {
    if (--entry->users) return;
    list_move_before(&entry->idle, &tree->idle);
    tree->idle_pages += pages_of(tree, entry);
}

void radix_touch(radix_tree *tree, radix_entry *entry) {
    if (!entry->users) list_move_before(&entry->idle, &tree->idle);
}

void radix_remove(radix_tree *tree, radix_entry *entry) {
    INVARIANT(!entry->users && !entry->children);
    radix_entry **link = &entry->parent->children;
    while (*link != entry) link = &(*link)->sibling;
    *link = entry->sibling;
    list_unlink(&entry->idle);
    list_unlink(&entry->unsaved);
    tree->idle_pages -= pages_of(tree, entry);
    pages_give_chain(tree->pool, entry->state);
    pages_give(tree->pool, radix_page(tree, entry), true);
}

/* Removes partly filled sibling pages whose tokens are a prefix of the new entry's, since they add
 * nothing. */
static void remove_outgrown(radix_tree *tree, const radix_entry *longer) {
    for (radix_entry *other = longer->sibling, *next; other; other = next) {
        next = other->sibling;
        if (!radix_is_snapshot(other) && other->count < longer->count &&
            agreeing(other, longer->tokens, longer->count) == other->count)
            radix_remove(tree, other);
    }
}

radix_entry *radix_add(radix_tree *tree, radix_entry *parent, const cache_mark *tokens, int count,
                       int32_t page, int32_t state) {
    INVARIANT(parent->users > 0);
    radix_entry *entry = (radix_entry *)tree->entries.data + page;
    *entry = (radix_entry){parent, NULL, parent->children, radix_end(parent), count, 1, state};
    parent->children = entry;
    memcpy(entry->tokens, tokens, (size_t)count * sizeof *tokens);
    entry->key = key_after(parent->key, tokens, count);
    if (count < PAGE_TOKENS) radix_leave(tree, entry);
    remove_outgrown(tree, entry);
    return entry;
}

radix_entry *radix_oldest(const radix_tree *tree) {
    return list_is_empty(&tree->idle) ? NULL : LIST_ITEM(tree->idle.next, radix_entry, idle);
}
