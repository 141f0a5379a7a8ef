/* A matmul's input activations. Rows are quantised to each form that the matrices need, and then
 * multiplied. There is one such input at a time, in the executor's scratch. */
#pragma once

#include "backends/cpu/executor.h"

typedef struct {
    const executor *cpu;
    int columns;
    bool needs[INPUT_KINDS];
    matmul_trial trial; /* how its matmuls are run */
    double started;
} operand;

/* Rows that a kernel takes in one call. Their groups are interleaved. */
typedef struct {
    int first, rows;
} row_tile;

typedef struct {
    row_tile tile;
    int index;
} tile_row;

/* A matmul's results for one strip of outputs and one tile of rows. */
typedef struct {
    _Alignas(64) float values[TILE_ROWS][STRIP];
} patch;

size_t operand_row_bytes(input_kind kind, int columns);
void operand_expect(operand *input, weight_id matrix);
/* Writes one of `parts` ranges of a row's columns. The row is `values`, or their RMS norm if `norm`
 * is not 0. */
void operand_write_part(const operand *input, tile_row row, const float *values, weight_id norm,
                        int part, int parts);
static inline void operand_write(const operand *input, tile_row row, const float *values,
                                 weight_id norm) {
    operand_write_part(input, row, values, norm, 0, 1);
}
/* Writes, as the row `to`, the quantisation error that was left when `values` were written as the
 * row `from`. */
void operand_write_rest(const operand *input, tile_row from, tile_row to, const float *values);
void operand_copy(const operand *input, tile_row from, tile_row to);

/* These two go around the loop that multiplies: they ask the tuner for a setting, and tell it the
 * time taken for each unit of `work`. */
void operand_begin(operand *input, matmul_shape shape);
void operand_end(const operand *input, int work);

static inline int operand_knob(const operand *input, knob which) {
    return input->trial.setting.knobs[which];
}

typedef struct {
    weight_id matrix;
    int strip;
} matrix_strip;

/* out[i] = strips[i] * the tile's rows, for at most MAX_STREAMS strips. If the setting has several
 * streams, they are read side by side. */
void operand_multiply(const operand *input, const matrix_strip *strips, int count, row_tile tile,
                      patch *out);

/* A job for the finish kernel that leaves a patch as it is, until the caller sets more fields. */
static inline finish_job finish_in_place(patch *part, int rows) {
    float *values = part->values[0];
    return (finish_job){
        .sums = values, .rows = rows, .scale = 1, .out = values, .out_stride = STRIP};
}

/* Prefetches the place where a patch will go, so that it is in cache once the patch is computed. */
static inline void prefetch_patch(const float *first, size_t stride, int rows) {
    for (int r = 0; r < rows; r++)
        for (int at = 0; at < STRIP; at += 16) __builtin_prefetch(first + r * stride + at, 1, 2);
}
