/* A doubly linked list whose links lie inside its items. A zeroed link is on no list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef struct ring {
    struct ring *previous, *next;
} ring;

#define RING_ITEM(link, type, member) ((type *)((char *)(link)-offsetof(type, member)))

static inline void ring_start(ring *head) { *head = (ring){head, head}; }
static inline bool ring_is_empty(const ring *head) { return head->next == head; }

static inline void ring_leave(ring *link) {
    if (!link->next) return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (ring){0};
}

/* Before the head is the end of its list. */
static inline void ring_move_before(ring *link, ring *next) {
    ring_leave(link);
    *link = (ring){next->previous, next};
    link->previous->next = next->previous = link;
}
