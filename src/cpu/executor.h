/* The CPU back end's state, shared by the files that run its steps. */
#pragma once

#include "cpu/kv.h"
#include "cpu/weights.h"
#include "plan/backend.h"

/* Where a row stands in its sequence. */
typedef struct {
    int position; /* along its own path */
    int slot;     /* where its KV is stored */
    int detour;   /* the first position on its path that is stored in another slot, or INT_MAX */
} row_place;

typedef struct attention_state attention_state;

typedef struct {
    backend base;
    char device[32];
    const plan *model;
    const kernel_set *kernels;
    pool *workers;
    weight_store weights;
    kv_pool kv;
    attention_state *attention;

    /* Sized for the largest batch; only the rows that batches reach take memory. */
    region scratch;
    float *buffers[BUFFER_COUNT];        /* [row][width] */
    float *rotations;                    /* [row][cosines, then sines] */
    float *float_inputs;                 /* a product's normed input: [row][input_stride] */
    input_group *quantised[INPUT_KINDS]; /* the same in 8 bits: [tile][group][row of the tile] */

    /* The pass in progress. */
    const batch *work;
    int rows; /* live rows: fewer after STEP_SELECT */
    row_place places[MAX_BATCH_ROWS];
} executor;

static inline float *buffer_row(const executor *cpu, buffer_id id, int row) {
    return cpu->buffers[id] + (size_t)row * (size_t)cpu->model->widths[id];
}

/* A power-of-two stride would put all of a tile's rows in one cache set. */
static inline size_t input_stride(int columns) { return (size_t)columns + 16; }
