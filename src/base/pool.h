/* A thread pool for short parallel loops. One thread at a time calls it, and is worker 0. */
#pragma once

#include "base/error.h"

typedef struct pool pool;

/* `worker` is below the pool's thread count, so a task can use it to index per-thread scratch. */
typedef void pool_task(void *context, int index, int worker);

/* Where cores differ in speed, the first workers get the fastest. */
pool *pool_open(int threads, bough_error *error);
void pool_close(pool *workers);

/* Runs tasks 0 to count - 1 and returns when all are done. At most `count` workers take part. Each
 * runs its own range of consecutive tasks in order, so that it streams memory, and then steals from
 * the other ranges. A worker that is asleep or preempted delays only tasks that it has claimed. */
void pool_run(pool *workers, int count, pool_task *task, void *context);

/* Lets only the first `threads` workers, at least one, take part in the following loops. The others
 * go to sleep. */
void pool_limit(pool *workers, int threads);

typedef struct {
    int asleep;       /* workers, now */
    uint64_t wakeups; /* since the pool was opened */
} pool_sleep;

pool_sleep pool_count_sleep(const pool *workers);

/* Takes the place of pool_run, on the caller's thread. */
typedef void pool_runner(void *self, int count, pool_task *task, void *context);
/* Hands every later loop to `runner`, which can study its tasks one by one. NULL ends that. */
void pool_divert(pool *workers, pool_runner *runner, void *self);
