/* An encoder, and one job's way through it in pieces of a chosen duration. Only the thread that
 * calls the encoder's back end may use these. */
#pragma once

#include "plan/backend.h"

/* Its owner fills in `steps`, whose checkpoint must stay open, and one of the two back ends. */
typedef struct {
    plan steps;
    backend *host;   /* the first job opens `device` beside it */
    bool on_cpu;     /* or else on the CPU, with as many threads */
    backend *device; /* encoder_close closes it */
    float *inputs;   /* a piece's */
    double rate;     /* multiply-adds a second, as measured */
} encoder;

/* Leaves `steps` to its owner. */
void encoder_close(encoder *self);

/* Writes what RESIDUAL and FEATURES start as, for rows [first, first + count) of a job. */
typedef bool input_writer(void *context, int first, int count, float *residual, float *features,
                          bough_error *error);

/* Its owner fills in the first part and zeroes the rest. */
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

/* Runs a piece that takes about so long, or the smallest useful one. False once the job is
 * complete or `error` has a status. */
bool encoding_advance(encoding *self, double seconds);
