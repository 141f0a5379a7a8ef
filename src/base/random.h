#pragma once

#include <stdint.h>
#include <sys/random.h>
#include <time.h>

/* A different number on every call, for seeds and ids. Not for secrets: it falls back on the
 * clock where the system refuses. */
static inline uint64_t random_seed(void) {
    uint64_t value;
    if (getentropy(&value, sizeof value) == 0) return value;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
