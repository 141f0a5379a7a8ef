/* Shares out the tasks of one parallel loop after another, without locks. Each worker has a range
 * of consecutive tasks. A tree over the ranges records which of them have no task left to claim and
 * which are done, so a worker finds tasks to steal, and the loop's end is seen, in O(log workers)
 * cache lines. Nothing is reset between loops, so starting one costs nothing here. */
#pragma once

#include "base/error.h"

/* Two 64-byte lines, since x86 fetches them in pairs. Apple's lines are this long. */
enum { CACHE_LINE = 128 };

typedef struct task_tree task_tree;

typedef struct {
    uint64_t number;       /* from 1, rising */
    uint64_t tasks_before; /* in all earlier loops */
    int count;
    int workers; /* those below this take part; at most `count` */
    void (*task)(void *context, int index, int worker);
    void *context;
} task_loop;

/* Release it with free(). */
task_tree *task_tree_open(int workers, bough_error *error);

/* Runs the worker's own range and then steals, until every task is claimed. One worker is enough
 * to finish a loop. A worker may come late, even during a later loop, and then runs nothing. */
void task_tree_work(task_tree *tree, const task_loop *loop, int worker);
/* Whether every task has returned. Only then may the next loop start. */
bool task_tree_done(task_tree *tree, const task_loop *loop);
