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
} encodings;

bool encodings_open(encodings *queue, bough_error *error);
/* A zeroed one may be closed too. */
void encodings_close(encodings *queue);
/* An engine will run the jobs, and is to be told of each new one. */
void encodings_start(encodings *queue, callback added);
/* Its thread has ended. The waiting jobs fail, as do new ones until the next start. */
void encodings_stop(encodings *queue);

/* The job, and all that it points to, is the queue's until it has ended or is dropped. */
void encodings_add(encodings *queue, encoding *job);
/* Whether the job has ended, well or with its `error`, within so many seconds; 0 only looks. */
bool encodings_await(encodings *queue, const encoding *job, double seconds);
/* Takes a job out, if it is still in, after at most one piece. */
void encodings_drop(encodings *queue, encoding *job);

/* Runs pieces for about so long, or until a job ends. False if there was nothing to run. */
bool encodings_run(encodings *queue, double seconds);
/* encodings_await for a device that no thread owns: those who wait take turns to run it. */
bool encodings_help(encodings *queue, const encoding *job, double seconds);
