/* An encoder (an embedding model or a vision tower), and the running of one job through it in
 * pieces of a chosen duration. Only the thread that calls the encoder's back end may use these. */
#pragma once

#include "plan/backend.h"

/* The owner fills in `steps`, whose checkpoint must stay open, and either `host` or `device`. */
typedef struct {
    plan steps;
    backend *host;   /* the model's back end; the first job opens `device` beside it */
    bool on_cpu;     /* open `device` on the CPU instead, with as many threads as `host` */
    backend *device; /* encoder_close closes it */
    float *inputs;   /* room for one piece's input rows */
    double rate;     /* multiply-adds a second, as measured */
} encoder;

/* Does not free `steps`. */
void encoder_close(encoder *self);

/* Writes the initial RESIDUAL and FEATURES for rows [first, first + count) of a job. */
typedef bool input_writer(void *context, int first, int count, float *residual, float *features,
                          bough_error *error);

/* A job in progress. The owner fills in the fields up to `out`, and zeroes the rest. */
typedef struct encoding {
    encoder *network;
    encoder_job job;
    input_writer *write_inputs;
    void *context;
    float *out; /* [row after all merges][width of the plan's output] */

    int step, row; /* where the next piece starts */
    bough_error error;
    /* See engine/encoders/encoder_queue.h. */
    struct encoding *next;
    bool ended;
} encoding;

/* Runs one piece that takes about `seconds`, or the smallest useful piece. Returns false once the
 * job is complete or `error` is set. */
bool encoding_advance(encoding *self, double seconds);
