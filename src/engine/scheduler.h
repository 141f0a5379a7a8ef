/* The scheduler decides which requests run, and which of their tokens share the next pass. It deals
 * with no threads or tensors, and only the engine's thread calls it. */
#pragma once

#include "engine/prefill_chunking.h"
#include "engine/request.h"

enum { MAX_PARALLEL = 256, MAX_QUEUED = 256 };
/* All requests wait while one request's grammar is evaluated. To be fair to the others, a request
 * skips one pass for every GRAMMAR_STEPS_A_PASS steps (about 10 ms) that its grammar took. */
enum { GRAMMAR_STEPS_A_PASS = 1000000 };

typedef struct {
    cache_store *cache;
    int parallel;
    /* Running or waiting: by priority, then by arrival. */
    bough_request *requests[MAX_PARALLEL + MAX_QUEUED];
    int count, running;
    uint64_t arrivals;
    prefill_chunking timing;
    encoded_image current_image; /* a request that reaches any other image must wait */

    /* The anti-starvation boost: for `turn_seconds` more, `turn` has the highest priority. It goes
     * to the oldest request that others have kept overtaking. */
    double turn_seconds;
    bough_request *turn;
} scheduler;

/* The requests in one forward pass, and how many rows each contributes. */
typedef struct {
    struct {
        bough_request *request;
        int rows;
    } items[MAX_PARALLEL];
    int count;
    int decoding; /* how many are decoding; they come first, with one row each */
    prefill_chunk_case chunk;
    encoded_image current_image;
} scheduled_batch;

void scheduler_add(scheduler *queue, bough_request *request);
/* Takes out requests[index], and hands its work to the cache. */
void scheduler_remove(scheduler *queue, int index);

/* Preempts and admits requests as their priorities and the free pages allow, then fills in the
 * batch and allocates its pages. Returns false if nothing can run now. */
bool scheduler_plan(scheduler *queue, scheduled_batch *next);
/* Call after that batch has run. */
void scheduler_account(scheduler *queue, const scheduled_batch *done, double seconds);
