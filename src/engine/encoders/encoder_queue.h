/* The jobs that wait for a device's encoders. Any thread adds them; the thread that owns the
 * device runs them, between its passes. Each encoder takes its jobs in order, and encoders take
 * turns. */
#pragma once

#include "base/background_job.h"
#include "engine/encoders/encoder.h"

/* A slice when no pass is waiting: what a new request may have to wait for. */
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
/* An engine will run the jobs, and is to be told of each new one. */
void encoder_queue_start(encoder_queue *queue, callback added);
/* Its thread has ended. The waiting jobs fail, as do new ones until the next start. */
void encoder_queue_stop(encoder_queue *queue);

/* The job, and all that it points to, is the queue's until it has ended or is dropped. */
void encoder_queue_add(encoder_queue *queue, encoding *job);
/* Whether the job has ended, well or with its `error`, within so many seconds; 0 only looks. */
bool encoder_queue_await(encoder_queue *queue, const encoding *job, double seconds);
/* Takes a job out, if it is still in, after at most one piece. */
void encoder_queue_drop(encoder_queue *queue, encoding *job);

/* Runs pieces for about so long, or until a job ends. False if there was nothing to run. */
bool encoder_queue_run(encoder_queue *queue, double seconds);
/* encoder_queue_await for a device that no thread owns: those who wait take turns to run it. */
bool encoder_queue_help(encoder_queue *queue, const encoding *job, double seconds);
