/* Moving weights between a file's rows and the kernels' strips (kernels/layout.h). Lossless. */
#pragma once

#include "cpu/kernels/kernels.h"

static inline size_t strip_bytes(weight_type type, int columns) {
    return STRIP * type_bytes(type, (size_t)columns);
}

/* `rows` holds STRIP rows of `columns` values. */
void strip_pack(weight_type type, const uint8_t *rows, int columns, uint8_t *strip);
/* Gives back one output's block number `index`, as the file had it. */
void strip_read_block(weight_type type, const uint8_t *strip, int index, int output, uint8_t *out);
/* Decodes one output's whole row. */
void strip_decode_row(weight_type type, const uint8_t *strip, int columns, int output, float *out);
