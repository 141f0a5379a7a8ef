/* A device that holds a plan's weights and KV pages, and runs batches. One thread calls it. */
#pragma once

#include "plan/batch.h"
#include "plan/step.h"

typedef struct backend backend;

struct backend {
    const char *device; /* such as "cpu:avx2" */
    int threads;
    uint64_t weight_bytes, page_bytes;

    /* Replaces the KV pool with pages 0 to count - 1. A page takes memory once it is used. */
    bool (*reserve)(backend *self, int count, bough_error *error);

    /* Runs every step, leaving committed positions alone. Returns the logits of the rows that want
     * them, in row order, as [row][vocabulary]; they are the caller's to change until the next run.
     * A row's logits depend on its token path alone. Allocates nothing. */
    float *(*run)(backend *self, const batch *work, bough_error *error);

    /* After a run, keeps the path that ends at `row`: its KV moves to the positions that follow
     * the sequence's committed ones. The caller then adds the path's length to the sequence's. */
    void (*commit)(backend *self, const batch *work, int row);

    void (*close)(backend *self);
};
