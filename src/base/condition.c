#include "base/condition.h"

#include "base/clock.h"

static struct timespec timespec_of(double seconds) {
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

bool condition_open(pthread_cond_t *condition, bough_error *error) {
    pthread_condattr_t attributes;
    if (pthread_condattr_init(&attributes) != 0) return FAIL_MEMORY(error);
#ifndef __APPLE__
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
#endif
    int fault = pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
    return !fault || FAIL_MEMORY(error);
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline) {
    double left = deadline - clock_seconds();
    if (left <= 0) return false;
#ifdef __APPLE__
    struct timespec span = timespec_of(left);
    return pthread_cond_timedwait_relative_np(condition, lock, &span) == 0;
#else
    struct timespec until = timespec_of(deadline);
    return pthread_cond_timedwait(condition, lock, &until) == 0;
#endif
}
