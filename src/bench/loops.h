/* Shows how a pass on the CPU would share out over many threads, on a machine that may have few.
 * The pass is divided as for the model's threads, but its tasks run and are timed on one. From
 * those times a model gives each parallel loop's duration. It knows nothing of memory bandwidth. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* What the model charges for starting a loop of two or more tasks and waiting for its end. */
static const double BARRIER_SECONDS = 1e-6;

/* A loop, with the serial work before it. A loop of one task is serial work too. */
typedef struct {
    const char *step; /* a kind of step, or "prepare", "commit" or "sample" */
    int layer;        /* -1 outside the layers */
    int tasks;        /* 0 if they ran serially */
    double task_seconds, longest_seconds, serial_seconds;
    double modelled_seconds; /* for all of it, on the model's threads */
} loop_record;

typedef struct {
    int rows;
    loop_record *loops;
    size_t count;
} pass_loops;

enum { LOOP_PASSES = 3 };

/* Records three passes after `depth` tokens: of one row, of an 8-row draft, and of `prefill` rows.
 * Each ends with its commit, and a greedy pick from each row of logits. Each task's time is the
 * least of `repeats` runs. Free each `loops`, after a failure too. No engine may be running on the
 * model. */
bool loops_measure(bough_model *model, int depth, int prefill, int repeats,
                   pass_loops out[LOOP_PASSES], bough_error *error);

/* The time of a loop on `threads` threads, without its barrier. As in the pool, each thread runs
 * its own range of the tasks in order, and then takes tasks from the range that has most left. */
double loops_makespan(const double *task_seconds, int tasks, int threads);
