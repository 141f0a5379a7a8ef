/* Worker threads for short parallel loops. One thread calls pool_run, and works too. */
#pragma once

#include "base/error.h"

typedef struct pool pool;

/* `worker` is below the pool's thread count and names the caller's private scratch. */
typedef void pool_task(void *context, int index, int worker);

pool *pool_open(int threads, bough_error *error);
void pool_close(pool *workers);

/* Runs tasks 0 to count - 1 and returns when all are done. Each worker goes through its own run of
 * neighbouring tasks in order, so that it streams memory, and then helps with the others' runs. */
void pool_run(pool *workers, int count, pool_task *task, void *context);
