/* The CPU back end's state, shared by the files that run its steps. */
#pragma once

#include "backends/cpu/kv.h"
#include "backends/cpu/weights.h"
#include "plan/backend.h"

/* A row's place in its sequence. In a draft tree, its KV slot may differ from its position. */
typedef struct {
    int position; /* along its own path */
    int slot;     /* where its KV is stored */
    int detour;   /* The first position on its path whose KV is in a different slot, or INT_MAX. */
    int end;      /* the slot after its sequence's last row */
} row_place;

/* One sequence's rows in a batch. */
typedef struct {
    const batch_sequence *sequence;
    int first, end;
} row_run;

typedef struct attention_state attention_state;
typedef struct deltanet_state deltanet_state;
typedef struct experts_state experts_state;

typedef struct executor {
    backend base;
    const struct executor *host; /* for a drafter: the model's executor, whose workers it uses */
    char device[32];
    const plan *model;
    const kernel_set *kernels;
    pool *workers;
    weight_store weights;
    kv_memory kv;
    attention_state *attention;
    size_t split_bytes; /* ATTENTION_SPLIT_BYTES; a test lowers it to get waves in short contexts */
    deltanet_state *deltanet; /* NULL if no step needs it */
    experts_state *experts;   /* likewise */

    /* Sized for the largest batch; only the rows that batches reach take memory. */
    region scratch;
    float *buffers[BUFFER_COUNT];   /* [row][width] */
    float *rotations;               /* [row][plan_rotations_width] */
    uint8_t *operands[INPUT_KINDS]; /* see operand.h */
    region job_memory;              /* for an encoder: what lasts from one piece to the next */

    /* The pass in progress. */
    const batch *work;
    const step *current;
    int rows;     /* live rows: fewer after STEP_SELECT */
    bool careful; /* see encoder_job */
    row_place places[MAX_BATCH_ROWS];
    row_run runs[MAX_BATCH_ROWS];
    int run_count;
} executor;

/* A loop with fewer equal tasks than this for each thread may leave many of them idle. */
enum { TASKS_PER_WORKER = 4 };

/* Finer tasks take more work or more loops, which one or two threads would not repay. */
static inline bool has_many_threads(const executor *cpu) { return cpu->base.threads > 2; }

static inline float *buffer_row(const executor *cpu, buffer_id id, int row) {
    return cpu->buffers[id] + (size_t)row * (size_t)cpu->model->widths[id];
}

static inline const batch_sequence *row_sequence(const executor *cpu, int row) {
    return &cpu->work->sequences[cpu->work->rows[row].sequence];
}

/* Lists the batch's rows from the root down to `row`, and returns their count. */
static inline int path_to(const executor *cpu, int row, int *path) {
    int count = cpu->places[row].position + 1 - row_sequence(cpu, row)->length;
    for (int i = count - 1; i >= 0; i--, row = cpu->work->rows[row].parent) path[i] = row;
    return count;
}
