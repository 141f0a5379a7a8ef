/* A device that holds a plan's weights and KV pages, and runs batches. One thread calls it. */
#pragma once

#include "plan/batch.h"
#include "plan/encoder.h"
#include "plan/memory_needs.h"
#include "plan/step.h"
#include "plan/transfer.h"

typedef struct backend backend;

struct backend {
    const char *device; /* such as "cpu:avx2" */
    int threads;
    uint64_t weight_bytes, page_bytes, state_bytes;
    const float
        *hidden_states; /* BUFFER_HIDDEN_STATES, from the end of one run to the start of the next */
    int dispatches;     /* how many a GPU made for the last run, and for the commits after it */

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

    /* For an encoder's plan, in place of the three above. It holds one job at a time, which it
     * forgets at the next piece that has step 0 and row 0. A weight may be read only when a piece
     * first needs it, so the checkpoint stays open. */
    bool (*encode)(backend *self, const encoder_piece *piece, bough_error *error);

    /* A back end for a drafter's or an encoder's plan, on the same device and threads. Close it
     * first. */
    backend *(*open_beside)(backend *self, const plan *drafter, bough_error *error);

    /* Offer the bytes of a page or a state. Any thread may call these two, for one that no pass is
     * using. */
    void (*transfer_page)(backend *self, int page, transfer *move);
    void (*transfer_state)(backend *self, int state, transfer *move);
    /* The page is free, and the system is short of memory. */
    void (*discard_page)(backend *self, int page);

    /* NULL if the device cannot be lost. Once any call has lost it, this and every run fail, and
     * the other calls return at once. Any thread may ask. */
    bool (*check)(backend *self, bough_error *error);

    void (*close)(backend *self);
};

static inline bool backend_works(backend *device, bough_error *error) {
    return !device->check || device->check(device, error);
}
