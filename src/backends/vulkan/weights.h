/* A plan's weights on the device: matrices as strips, tables as floats [column][row]. */
#pragma once

#include "backends/vulkan/gpu.h"
#include "backends/vulkan/packing.h"

typedef struct {
    weight_type type;
    int rows, columns; /* of one matrix, where several are stacked */
    int strips;        /* of all of them */
    /* A matrix that is too large for one allocation is cut into pieces of `piece_strips`. A table
     * is one piece. */
    gpu_address *pieces;
    int piece_strips;
    /* A range of strips that `rows` and strip numbers skip, for a drafter's shortlist. */
    int gap_start, gap_strips;
    gpu_address codebook;
} device_weight;

typedef struct {
    device_weight *items; /* by weight_id; item 0 is "none" */
    const plan *model;
    gpu_arena memory;
} device_weights;

uint64_t device_weights_bytes(const plan *model);
/* `lender` has the weights that the plan borrows. Free the result on failure too. */
bool device_weights_load(device_weights *self, gpu *device, const plan *model,
                         const device_weights *lender, int threads, bough_error *error);
void device_weights_free(device_weights *self);

/* The table is padded with zeros to a multiple of 32 values. */
static inline gpu_address device_table(const device_weights *self, weight_id id) {
    return id ? self->items[id].pieces[0] : 0;
}

/* Strips that are contiguous, and few enough for one dispatch. */
typedef struct {
    gpu_address address;
    int count;
} strip_run;

strip_run device_strips_from(const device_weight *matrix, int first);
