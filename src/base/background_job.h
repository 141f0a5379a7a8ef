/* A background job: a thread that runs one function each time that its owner starts it. */
#pragma once

#include "base/error.h"

#include <pthread.h>

typedef struct {
    void (*call)(void *context);
    void *context;
} callback;

typedef struct {
    /* `returned` is called after `work`, once background_job_is_running is false. */
    callback work, returned;
    bool open, out, closing;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} background_job;

bool background_job_open(background_job *self, callback work, callback returned,
                         bough_error *error);
/* Waits for the work to finish first. It is safe to close a zeroed job. */
void background_job_close(background_job *self);

/* While the job is running, no other thread may touch the data that its work uses. */
void background_job_start(background_job *self);
bool background_job_is_running(background_job *self);
void background_job_wait(background_job *self);
