/* One forward pass, from the requests that share it to the tokens that it gives them. */
#pragma once

#include "engine/scheduler.h"
#include "engine/speculative/speculator.h"

/* The engine's thread alone. */
typedef struct {
    const bough_model *model;
    cache_store *cache;
    speculator *drafting; /* NULL if nothing is drafted */
    bool drafts_allowed;  /* false: the drafters only keep up */
    sampler picker;

    scheduled_batch plan; /* from the scheduler */
    sequence_draft *drafts[MAX_PARALLEL];
    batch work;
    batch_sequence sequences[MAX_PARALLEL];
    batch_row rows[MAX_BATCH_ROWS];
    int row_nodes[MAX_BATCH_ROWS]; /* which node of its draft each row holds */
} pass;

/* Drafts, runs the model, and extends each request by the tokens that it would have had one by
 * one. A failure ends the requests that it concerns. */
void pass_run(pass *self);
