/* A thread that runs one function, each time that its owner sends it. */
#pragma once

#include "base/error.h"

#include <pthread.h>

typedef struct {
    void (*call)(void *context);
    void *context;
} callback;

typedef struct {
    callback work, returned; /* the second is called after the first, once background_job_is_running
                                is false */
    bool open, out, closing;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} background_job;

bool background_job_open(background_job *self, callback work, callback returned,
                         bough_error *error);
/* Waits for it first. A zeroed one may be closed too. */
void background_job_close(background_job *self);

/* What the work reads and writes is its own until it is no longer out. */
void background_job_start(background_job *self);
bool background_job_is_running(background_job *self);
void background_job_wait(background_job *self);
