/* Repacks weights from a file's rows into the kernels' strips (kernels/layout.h) and back, without
 * loss. */
#pragma once

#include "backends/cpu/kernels/kernels.h"

static inline size_t strip_bytes(weight_type type, int columns) {
    return STRIP * type_bytes(type, (size_t)columns);
}

typedef struct {
    uint8_t *data; /* the first plane */
    int planes;
    size_t plane_stride;
} strip_place;

/* Where strip `index` lies in a matrix of `count` strips, laid out for a kernel set. */
static inline strip_place strip_find(const kernel_set *kernels, weight_type type, int columns,
                                     uint8_t *matrix, int count, int index) {
    int planes = type_is_float(type) ? 1 : kernels->planes;
    size_t bytes = strip_bytes(type, columns) / (size_t)planes;
    return (strip_place){matrix + (size_t)index * bytes, planes, (size_t)count * bytes};
}

/* `rows` holds STRIP rows of `columns` values. */
void strip_pack(weight_type type, const uint8_t *rows, int columns, strip_place strip);
/* Gives back one output's block number `index`, as the file had it. */
void strip_read_block(weight_type type, strip_place strip, int index, int output, uint8_t *out);
/* Dequantises one output's whole row. */
void strip_decode_row(weight_type type, strip_place strip, int columns, int output, float *out);
