/* What a step reads and writes. Code that needs this of any step, whatever its kind, asks here. */
#pragma once

#include "plan/step.h"

enum { MAX_STEP_WEIGHTS = 1 + 2 * MAX_PRODUCTS };

typedef struct {
    weight_id matrix;
    buffer_id in;         /* BUFFER_COUNT for values that stay within the step */
    int columns, outputs; /* the buffers' widths, which a narrower KV group does not fill */
    bool routed; /* there is a matrix for each expert, and a row meets only those that it chooses */
} step_matmul;

/* What a step's first matmuls multiply: the RMS norm of a buffer, or without `norm` the buffer. */
typedef struct {
    buffer_id buffer; /* BUFFER_COUNT for a step that has no matmul */
    weight_id norm;
} step_input;

typedef struct {
    weight_id weights[MAX_STEP_WEIGHTS]; /* all of them, the matrices included */
    int weight_count;
    step_matmul matmuls[MAX_PRODUCTS];
    int matmul_count;
    step_input input;
    bool writes[BUFFER_COUNT]; /* its results: a back end may also use its inputs as scratch */
} step_uses;

step_uses uses_of(const plan *model, const step *current);

static inline bool step_writes(const plan *model, const step *current, buffer_id id) {
    return uses_of(model, current).writes[id];
}

int plan_layer_count(const plan *model);
/* The index of a layer's first step, or the number of steps if there is no such layer. */
size_t plan_layer_start(const plan *model, int layer);
