/* A thread pool for short parallel loops. One thread calls pool_run, and is a worker too. */
#pragma once

#include "base/error.h"

typedef struct pool pool;

/* `worker` is below the pool's thread count, so a task can use it to index per-thread scratch. */
typedef void pool_task(void *context, int index, int worker);

pool *pool_open(int threads, bough_error *error);
void pool_close(pool *workers);

/* Runs tasks 0 to count - 1 and returns when all are done. Each worker runs its own range of
 * consecutive tasks in order, so that it streams memory, and then steals from the other ranges. */
void pool_run(pool *workers, int count, pool_task *task, void *context);

/* Takes the place of pool_run, on the caller's thread. */
typedef void pool_runner(void *self, int count, pool_task *task, void *context);
/* Hands every later loop to `runner`, so that its tasks can be studied one by one. NULL ends that.
 */
void pool_divert(pool *workers, pool_runner *runner, void *self);
