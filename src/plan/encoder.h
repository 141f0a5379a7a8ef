/* What a bidirectional encoder works on: a job of any number of rows, run in pieces.
 *
 * Its plan has only these steps: PROJECT, LAYER_NORM, KEEP, ENCODER_ATTEND and MERGE. The steps are
 * divided into stages, each starting at step 0 or at a step that `waits`. All rows go through one
 * stage, a piece at a time and in order, before any starts the next. Between stages a row keeps
 * only its RESIDUAL and what KEEP stored, so the other buffers need no more rows than a piece has.
 *
 * A row's result depends only on the rows that it attends to. It does not depend on where they
 * stand in the job, on the job's other rows, or on how the job is cut into pieces. */
#pragma once

#include "plan/step.h"

enum { MAX_VIEWS = 4, MAX_CAREFUL_ROWS = 256 };

/* Rows [from, to), counted as they are at that step: after a MERGE there are fewer. */
typedef struct {
    int32_t from, to;
} row_range;

typedef struct {
    int rows; /* at the first step; every MERGE divides them */
    /* For each row, the segment that it lies in and attends to: a text, an image or a window.
     * A view's segments do not overlap. */
    const row_range *views[MAX_VIEWS];
    /* For a KEEP that rotates: [row][cosines, then sines], head_size in all. Dimension j of a head
     * turns with dimension j + head_size / 2. */
    const float *rotations;
    /* Asks for more precision, in a job of at most MAX_CAREFUL_ROWS rows. A back end that quantises
     * a matrix product's inputs to 8 bits may then also multiply their rounding errors. */
    bool careful;
} encoder_job;

/* Whole stages for at most MAX_BATCH_ROWS rows. A piece has several stages only if it has all of
 * the job's rows, and a MERGE can only be its first step. */
typedef struct {
    const encoder_job *job;
    int first_step, end_step;
    int first_row, rows; /* counted after its MERGE */
    /* At step 0: what RESIDUAL and FEATURES start as, [piece's row][width]. */
    const float *residual, *features;
    /* If it ends the plan: takes the plan's output buffer, [piece's row][width]. */
    float *out;
} encoder_piece;

/* How many of a job's rows are left once step `index` has run. */
static inline int encoder_rows_at(const plan *steps, int index, int rows) {
    for (int i = 0; i <= index; i++)
        if (steps->steps[i].kind == STEP_MERGE) rows /= steps->steps[i].merge.rows;
    return rows;
}
