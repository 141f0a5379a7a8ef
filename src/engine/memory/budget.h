/* Works out whether a model fits in memory, and with how much context, before any weight is
 * read. */
#pragma once

#include "backends/device.h"

/* A model is refused if it has no room for this much context (or for its own maximum, if that is
 * less), unless the user asks for less. */
enum { LEAST_CONTEXT = 2048 };

typedef struct {
    uint64_t weights, scratch;
    uint64_t state; /* for each running request */
    uint64_t kv;    /* for each token */
    int context;    /* the model's own */
} budget;

/* A back end's own statement as a budget, with no context. Its `host` part is left out. */
budget budget_from(memory_needs needs);
/* For a whole model on the CPU. */
budget budget_of(const plan *steps, int context);
/* The host's scratch: that of a pass on the CPU, and room for the requests in flight. */
uint64_t budget_scratch(const plan *steps);
/* The weights that the engine reads itself and no back end loads, such as an embedding table. */
uint64_t budget_host_weights(const plan *steps);
/* All that an encoder takes for its largest job: weights, scratch, inputs and outputs. */
uint64_t budget_encoder(const device_info *device, const plan *steps);

/* The bytes that KV and states may take, given the memory that is free once the weights are
 * loaded. */
uint64_t budget_room(uint64_t free_memory, uint64_t scratch);
/* The most context that one request can have, up to the model's own; 0 if none. */
int budget_context(const budget *needs, uint64_t free_memory);
/* Whether this many requests (0 means one) can run with `context` tokens between them. */
bool budget_fits(const budget *needs, int context, int requests, uint64_t free_memory);
/* The memory that those requests need, including headroom. */
uint64_t budget_total(const budget *needs, int context, int requests);

/* Fails unless the context is 0 or within the model's own. */
bool budget_check_range(int context, int trained, bough_error *error);
/* Fails with a breakdown unless an engine with these options could start. */
bool budget_check(const budget *needs, const bough_engine_options *asked, uint64_t free_memory,
                  bough_error *error);
