/* Condition variables whose timed waits ignore changes to the time of day. */
#pragma once

#include "base/error.h"

#include <pthread.h>

/* Release it with pthread_cond_destroy. */
bool condition_open(pthread_cond_t *condition, bough_error *error);
/* Like pthread_cond_wait, but returns false once clock_seconds() has reached the deadline. */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, double deadline);
