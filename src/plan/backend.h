/* A device that holds a plan's weights and KV pages, and runs batches. One thread calls it. */
#pragma once

#include "plan/batch.h"
#include "plan/encoder.h"
#include "plan/memory_needs.h"
#include "plan/step.h"
#include "plan/transfer.h"
#include "plan/tuner.h"

typedef struct backend backend;

struct backend {
    const char *device; /* such as "cpu:avx2" */
    int threads;
    /* Its threads, which the caller may use between calls. NULL unless the CPU runs every step. */
    struct pool *workers;
    uint64_t weight_bytes, page_bytes, state_bytes;
    const float
        /* BUFFER_HIDDEN_STATES, valid from the end of one run to the start of the next. */
        *hidden_states;
    int dispatches; /* the GPU dispatches of the last run, and of the commits after it */
    tuner *tuner;   /* of its matmuls on the CPU, or NULL */

    /* Replaces the pools of KV pages and sequence states; either count may be 0. Each takes memory
     * once it is used. A sequence of length 0 starts afresh, whatever its state held. */
    bool (*reserve)(backend *self, int pages, int states, bough_error *error);

    /* Runs every step, leaving committed positions alone. Returns the logits of the rows that want
     * them, in row order, as [row][vocabulary]; they are the caller's to change until the next run.
     * A row's logits depend on its token path alone. Allocates nothing. */
    float *(*run)(backend *self, const batch *work, bough_error *error);

    /* After a run, keeps the path that ends at `row`: its KV moves to the positions that follow
     * the sequence's committed ones, and it is folded into the recurrent state. The caller then
     * adds the path's length to the sequence's. */
    void (*commit)(backend *self, const batch *work, int row);

    /* For an encoder's plan, this replaces the three calls above. The back end holds one job at a
     * time, and a piece with step 0 and row 0 starts a new one. It may read a weight only when a
     * piece first needs it, so the checkpoint must stay open. */
    bool (*encode)(backend *self, const encoder_piece *piece, bough_error *error);

    /* Opens a back end for a drafter's or an encoder's plan, on the same device and threads. Close
     * that one before this one. */
    backend *(*open_beside)(backend *self, const plan *drafter, bough_error *error);

    /* Copy bytes of a page or a state to or from the host. Any thread may call these two, if no
     * pass is using that page or state. */
    void (*transfer_page)(backend *self, int page, transfer *move);
    void (*transfer_state)(backend *self, int state, transfer *move);
    /* Returns a free page's memory to the system. */
    void (*discard_page)(backend *self, int page);

    /* Fails if the device has been lost; NULL if it cannot be. After a loss every run fails too,
     * and the other calls return at once. Any thread may call it. */
    bool (*check)(backend *self, bough_error *error);

    void (*close)(backend *self);
};

static inline bool backend_works(backend *device, bough_error *error) {
    return !device->check || device->check(device, error);
}
