/* How an engine divides its one budget of memory, for a model that is already loaded. */
#pragma once

#include "engine/load/model.h"

typedef struct {
    int context, parallel;
    int pages; /* for KV and snapshots; at least one whole context's */
    /* In bytes. Only the weights take their memory at once. */
    uint64_t weights, drafter, scratch, states, pool;
    uint64_t encoders; /* weights and scratch of an image encoder and an embedding model */
    uint64_t spare;    /* the cache shrinks to leave the system this much free; 0 for never */
    bool has_vision;   /* there is a vision tower, and room for it among the `encoders` */
    bool tower_on_cpu; /* a GPU has the head, but no room for the tower */
    int loan;          /* how many of the pages borrow the tower's memory until an image arrives */
} memory_plan;

/* Fills in what the options leave open. `free_memory` is what the system has beside the weights. */
bool memory_plan_make(memory_plan *out, const bough_model *model,
                      const bough_engine_options *options, uint64_t free_memory,
                      bough_error *error);

static inline uint64_t memory_plan_total(const memory_plan *memory) {
    return memory->weights + memory->drafter + memory->encoders + memory->scratch + memory->states +
           memory->pool;
}
