/* A semaphore for waking one thread. Unlike a condition variable's signal, posting it never waits
 * for a thread that has been preempted. macOS lacks POSIX's unnamed semaphores. */
#pragma once

#ifdef __APPLE__
#include <dispatch/dispatch.h>

typedef dispatch_semaphore_t wakeup;

static inline void wakeup_open(wakeup *self) { *self = dispatch_semaphore_create(0); }
static inline void wakeup_close(wakeup *self) { dispatch_release(*self); }
static inline void wakeup_post(wakeup *self) { dispatch_semaphore_signal(*self); }
static inline void wakeup_wait(wakeup *self) {
    dispatch_semaphore_wait(*self, DISPATCH_TIME_FOREVER);
}
#else
#include <errno.h>
#include <semaphore.h>

typedef sem_t wakeup;

static inline void wakeup_open(wakeup *self) { sem_init(self, 0, 0); }
static inline void wakeup_close(wakeup *self) { sem_destroy(self); }
static inline void wakeup_post(wakeup *self) { sem_post(self); }
static inline void wakeup_wait(wakeup *self) {
    while (sem_wait(self) != 0 && errno == EINTR) continue;
}
#endif
