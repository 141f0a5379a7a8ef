/* Random seeds from the system. */
#pragma once

#include <stdint.h>
#include <sys/random.h>
#include <time.h>

/* Returns a different number on every call, for seeds and ids. Do not use it for secrets: it falls
 * back on the clock if getentropy fails. */
static inline uint64_t random_seed(void) {
    uint64_t value;
    if (getentropy(&value, sizeof value) == 0) return value;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}
