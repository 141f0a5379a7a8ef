/* An intrusive doubly linked list: each item contains its link. A zeroed link is on no list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct list_link {
    struct list_link *previous, *next;
} list_link;

#define LIST_ITEM(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

static inline void list_init(list_link *head) { *head = (list_link){head, head}; }
static inline bool list_is_empty(const list_link *head) { return head->next == head; }

static inline void list_unlink(list_link *link) {
    if (!link->next) return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (list_link){0};
}

/* Moves `link` to just before `next`. If `next` is the list's head, that appends it. */
static inline void list_move_before(list_link *link, list_link *next) {
    list_unlink(link);
    *link = (list_link){next->previous, next};
    link->previous->next = next->previous = link;
}
