/* The queue of jobs for a device's encoders. Any thread may add jobs. The thread that owns the
 * device runs them between its passes. Each encoder's jobs run in order, and encoders take
 * turns. */
#pragma once

#include "base/background_job.h"
#include "engine/encoders/encoder.h"

/* How long encoders run at a time when no pass is waiting. A new request may be delayed this
 * long. */
#define LONE_SLICE_SECONDS 0.1

typedef struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    encoding *first;
    const encoding *running;
    const encoder *last_served;
    bool open, stopped;
    callback added; /* wakes the thread that runs them */
} encoder_queue;

bool encoder_queue_open(encoder_queue *queue, bough_error *error);
/* A zeroed one may be closed too. */
void encoder_queue_close(encoder_queue *queue);
/* Called when an engine starts to run the jobs. `added` is called for each new job. */
void encoder_queue_start(encoder_queue *queue, callback added);
/* Called once the engine's thread has ended. Waiting jobs fail, as do new ones until the next
 * start. */
void encoder_queue_stop(encoder_queue *queue);

/* The job, and all that it points to, belongs to the queue until it has ended or is dropped. */
void encoder_queue_add(encoder_queue *queue, encoding *job);
/* Waits up to `seconds` for the job to end, and returns whether it has. A job that failed has its
 * `error` set. */
bool encoder_queue_await(encoder_queue *queue, const encoding *job, double seconds);
/* Removes a job if it is still queued. It waits for the job's running piece, if there is one. */
void encoder_queue_drop(encoder_queue *queue, encoding *job);

/* Runs pieces for about `seconds`, or until a job ends. Returns false if the queue was empty. */
bool encoder_queue_run(encoder_queue *queue, double seconds);
/* Like encoder_queue_await, for a device that no thread owns: the waiting threads take turns to run
 * the jobs. */
bool encoder_queue_help(encoder_queue *queue, const encoding *job, double seconds);
