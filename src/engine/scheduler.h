/* Decides which requests run, which hold pages, and which of their tokens share the next pass.
 * It knows no thread and no tensor. Calls that touch the queue need the engine's lock. */
#pragma once

#include "engine/request.h"

enum {
    MAX_PARALLEL = 256,
    MAX_QUEUED = 256,
    SHARED_PREFILL_ROWS = 32, /* prompt rows in a pass that other streams wait for */
};

typedef struct {
    page_pool pool;
    int parallel;
    /* Each is in order of arrival, and whatever runs arrived before whatever waits. */
    bough_request *running[MAX_PARALLEL], *waiting;
    int running_count, waiting_count;
} scheduler;

/* Who shares one forward pass, and with how many rows of their paths. */
typedef struct {
    struct {
        bough_request *request;
        int rows;
    } items[MAX_PARALLEL];
    int count;
    int decoding; /* these come first, with one row each */
} pass_plan;

/* Fails with BOUGH_BUSY if the queue is full. */
bool scheduler_enqueue(scheduler *queue, bough_request *request, bough_error *error);
/* Takes out a request that is waiting or running, and its pages back. */
void scheduler_remove(scheduler *queue, bough_request *request);
/* Pauses and admits requests as the pages allow, then fills in the pass. False if there is no
 * request at all. */
bool scheduler_plan(scheduler *queue, pass_plan *next);
