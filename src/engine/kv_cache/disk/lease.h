/* Lends pages to a thread that reads or writes the disk. That thread holds the lease only while it
 * copies memory, so the engine's thread can take the pages back without waiting for the disk. */
#pragma once

#include "engine/kv_cache/pages.h"

#include <pthread.h>

typedef struct {
    pthread_mutex_t lock;
    bool revoked;
} page_lease;

#define NEW_LEASE ((page_lease){.lock = PTHREAD_MUTEX_INITIALIZER})

/* Calls pages_transfer and returns true, unless the lease has been revoked. */
static inline bool lease_transfer(page_lease *lease, const page_pool *pool, place where,
                                  transfer move) {
    pthread_mutex_lock(&lease->lock);
    bool held = !lease->revoked;
    if (held) pages_transfer(pool, where, move);
    pthread_mutex_unlock(&lease->lock);
    return held;
}

/* Once it returns, the other thread will not touch the pages again. */
static inline void lease_revoke(page_lease *lease) {
    pthread_mutex_lock(&lease->lock);
    lease->revoked = true;
    pthread_mutex_unlock(&lease->lock);
}
