/* A plan's weights in memory: matrices as strips, tables as floats [column][row]. */
#pragma once

#include "backends/cpu/strips.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/pool.h"
#include "plan/step.h"

typedef struct {
    weight_type type;
    int rows, columns; /* of one matrix, where several are stacked */
    int matrices;
    bool ready;                /* `data` has been read */
    const kernel_set *kernels; /* the set that they are laid out for */
    uint8_t *data;             /* each matrix's last strip is padded with zero rows */
    /* A range of strips in `data` that `rows` and strip indices skip, for a drafter's shortlist. */
    int gap_start, gap_strips;
} cpu_weight;

typedef struct {
    cpu_weight *items; /* by weight_id; item 0 is "none", with NULL data */
    region memory;
} weight_store;

/* The size of the store's memory for a plan. */
size_t weights_bytes(const plan *model);

/* Reads and repacks the weights on all workers. An encoder's weights only get their memory here;
 * weights_read reads them later. Release the store on failure too. */
bool weights_load(weight_store *store, const plan *model, const kernel_set *kernels, pool *workers,
                  int threads, bough_error *error);
/* Reads one of an encoder's weights, unless that has been done. */
bool weights_read(weight_store *store, const plan *model, weight_id id, pool *workers, int threads,
                  bough_error *error);
/* Fills in the weights that the plan borrows; the lender must outlive the store. */
void weights_borrow(weight_store *store, const plan *model, const weight_store *lender);
void weights_free(weight_store *store);

static inline const float *weight_vector(const weight_store *store, weight_id id) {
    return (const float *)store->items[id].data;
}

static inline int weight_strips(const cpu_weight *matrix) { return DIVIDE_UP(matrix->rows, STRIP); }

/* The index continues across stacked matrices. */
static inline strip_place weight_strip(const cpu_weight *matrix, int index) {
    return strip_find(matrix->kernels, matrix->type, matrix->columns, matrix->data,
                      matrix->matrices * weight_strips(matrix) + matrix->gap_strips,
                      index < matrix->gap_start ? index : index + matrix->gap_strips);
}
