/* A thread that runs one function, each time that its owner sends it. */
#pragma once

#include "base/error.h"

#include <pthread.h>

typedef struct {
    void (*call)(void *context);
    void *context;
} callback;

typedef struct {
    callback work, returned; /* the second is called after the first, once errand_is_out is false */
    bool open, out, closing;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
} errand;

bool errand_open(errand *self, callback work, callback returned, bough_error *error);
/* Waits for it first. A zeroed one may be closed too. */
void errand_close(errand *self);

/* What the work reads and writes is its own until it is no longer out. */
void errand_send(errand *self);
bool errand_is_out(errand *self);
void errand_await(errand *self);
