/* The input side of products: rows written in the forms that some matrices need, then multiplied.
 * There is one such input at a time, in the executor's scratch. */
#pragma once

#include "cpu/executor.h"

typedef struct {
    const executor *cpu;
    int columns;
    bool needs[INPUT_KINDS];
} operand;

/* Rows that a kernel takes in one call. They are interleaved, so one worker writes them all. */
typedef struct {
    int first, rows;
} row_tile;

/* A strip of outputs for a tile of rows. */
typedef struct {
    _Alignas(64) float values[TILE_ROWS][STRIP];
} patch;

size_t operand_row_bytes(input_kind kind, int columns);
void operand_expect(operand *input, weight_id matrix);
/* Writes row `index` of a tile: `values`, or their RMS norm if `norm` is not 0. */
void operand_write(const operand *input, row_tile tile, int index, const float *values,
                   weight_id norm);
void operand_multiply(const operand *input, weight_id matrix, int strip, row_tile tile, patch *out);
