/* Decides which requests run, and which of their tokens share the next pass. It knows no thread
 * and no tensor; the engine's thread alone calls it. */
#pragma once

#include "engine/prefill_chunking.h"
#include "engine/request.h"

enum { MAX_PARALLEL = 256, MAX_QUEUED = 256 };
/* All wait while one reply's grammar is followed. So a reply sits out a pass of the others for
 * every so many steps that its own last pass took: some 10 ms. */
enum { GRAMMAR_STEPS_A_PASS = 1000000 };

typedef struct {
    cache_store *cache;
    int parallel;
    /* Running or waiting: by priority, then by arrival. */
    bough_request *requests[MAX_PARALLEL + MAX_QUEUED];
    int count, running;
    uint64_t arrivals;
    prefill_chunking timing;
    encoded_image current_image; /* a request waits at any other image */

    /* So that nothing starves, the oldest of those that others overtake has a turn at the front. */
    double turn_seconds;
    bough_request *turn;
} scheduler;

/* Who shares one forward pass, and with how many rows of their paths. */
typedef struct {
    struct {
        bough_request *request;
        int rows;
    } items[MAX_PARALLEL];
    int count;
    int decoding; /* these come first, with one row each */
    prefill_chunk_case chunk;
    encoded_image current_image;
} scheduled_batch;

void scheduler_add(scheduler *queue, bough_request *request);
/* Takes out requests[index], and hands its work to the cache. */
void scheduler_remove(scheduler *queue, int index);

/* Pauses and admits requests as their priorities and the pages allow, then fills in the pass and
 * takes its pages. False if nothing can run now. */
bool scheduler_plan(scheduler *queue, scheduled_batch *next);
/* After that pass has run. */
void scheduler_account(scheduler *queue, const scheduled_batch *done, double seconds);
