/* What shaders read about a pass, as shaders/tables.glsl declares it. The host writes it afresh for
 * each pass. It is a head, cut off after the last row, and then lists of 32-bit words. */
#pragma once

#include "backends/vulkan/pool.h"
#include "base/buffer.h"
#include "plan/step.h"

/* Offsets count words from the start of the head. */
typedef struct {
    int32_t position;           /* along its own path */
    int32_t slot;               /* where its KV is stored */
    int32_t committed;          /* its sequence's length */
    int32_t first, end, parent; /* its sequence's range of rows, and its parent row */
    /* The offset of its path's slots from `committed` on, or 0 if they equal its positions. */
    int32_t path;
    int32_t pages;    /* offset of its sequence's pages' addresses */
    int32_t rotation; /* offset of its rotations; see plan/attention.h */
    int32_t tape;     /* where its sequence's rows start on the tape; -1 if they are settled */
    gpu_address state;
} table_row;

typedef struct {
    int32_t tokens[MAX_BATCH_ROWS]; /* -1 for an embedding */
    int32_t wanted[MAX_BATCH_ROWS]; /* the rows that want logits */
    /* Each sequence's first row; in a commit, the last accepted row. */
    int32_t runs[MAX_BATCH_ROWS];
    table_row rows[MAX_BATCH_ROWS];
} table_head;

typedef struct {
    table_head head;
    buffer lists;
    int rows, wanted, runs, taped; /* counts */
    int longest_run;
} pass_tables;

/* Starts a pass: fills in the head, except for the rows' offsets and states. */
void tables_place_rows(pass_tables *self, const batch *work);
/* Adds the rows' offsets and states, and the lists that the offsets point to. */
bool tables_add_lists(pass_tables *self, const batch *work, const plan *model, device_pool *pages,
                      device_pool *states, bough_error *error);

static inline size_t tables_head_bytes(int rows) {
    return offsetof(table_head, rows) + (size_t)rows * sizeof(table_row);
}

static inline size_t tables_bytes(const pass_tables *self) {
    return tables_head_bytes(self->rows) + self->lists.length;
}

/* Where the next list will start. */
static inline int32_t tables_offset(const pass_tables *self) {
    return (int32_t)(tables_bytes(self) / sizeof(int32_t));
}
