/* One forward pass, from the requests that share it to the tokens that it gives them. */
#pragma once

#include "engine/scheduler.h"
#include "engine/speculative/speculator.h"

/* Only the engine's thread uses it. */
typedef struct {
    const bough_model *model;
    cache_store *cache;
    speculator *drafting; /* NULL if nothing is drafted */
    bool drafts_allowed;  /* if false, the drafter follows the tokens but drafts nothing */
    sampler picker;

    scheduled_batch plan; /* from the scheduler */
    sequence_draft *drafts[MAX_PARALLEL];
    batch work;
    batch_sequence sequences[MAX_PARALLEL];
    batch_row rows[MAX_BATCH_ROWS];
    int row_nodes[MAX_BATCH_ROWS]; /* which node of its draft each row holds */
} pass;

/* Drafts, runs the model, and extends each request by the same tokens that plain decoding would
 * give. A failure ends the requests that it affects. */
void pass_run(pass *self);
