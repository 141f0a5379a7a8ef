/* The monotonic clock, in seconds. */
#pragma once

#include <time.h>

static inline double timespec_seconds(struct timespec time) {
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Seconds on a clock that never steps back. */
static inline double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return timespec_seconds(now);
}
