/* Plans that a test puts together itself, with weights held in memory. */
#pragma once

#include "base/memory.h"
#include "plan/step.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_STEPS = 48, MOST_WEIGHTS = 80 };

typedef struct {
    tensor shape;
    uint8_t *bytes;
} held_tensor;

/* `model` must point to the two arrays. */
typedef struct {
    plan model;
    step steps[MOST_STEPS];
    plan_weight weights[MOST_WEIGHTS];
    held_tensor tensors[MOST_WEIGHTS];
} made_plan;

static bough_error failure;

static inline void need(bool ok) {
    if (ok) return;
    fprintf(stderr, "%s\n", failure.message);
    exit(EXIT_FAILURE);
}

static inline void *allocate(size_t count, size_t size) {
    void *memory = memory_array(count, size, &failure);
    need(memory);
    return memory;
}

static inline bool read_held(const tensor *self, int64_t first, int64_t count, void *out,
                             bough_error *unused) {
    (void)unused;
    size_t row_bytes = type_bytes(self->type, (size_t)self->columns);
    memcpy(out, ((const held_tensor *)self)->bytes + first * row_bytes, count * row_bytes);
    return true;
}

/* It starts as zeros. */
static inline weight_id add_weight(made_plan *self, weight_type type, int matrices, int rows,
                                   int columns) {
    size_t index = self->model.weight_count++;
    int64_t all_rows = (int64_t)MAX(matrices, 1) * rows;
    self->tensors[index] = (held_tensor){{"", type, all_rows, columns, NULL, read_held},
                                         allocate(all_rows, type_bytes(type, columns))};
    self->weights[index] = (plan_weight){&self->tensors[index].shape, type, matrices};
    return (weight_id)index + 1;
}

static inline step *add_step(made_plan *self, step next) {
    self->steps[self->model.step_count] = next;
    return &self->steps[self->model.step_count++];
}

static inline void free_weights(made_plan *self) {
    for (int i = 0; i < MOST_WEIGHTS; i++) free(self->tensors[i].bytes);
}

/* The largest difference, as a share of the largest expected value. */
static inline float worst_share(const float *found, const float *expected, int count) {
    float largest = 1e-30F, apart = 0;
    for (int i = 0; i < count; i++) {
        float difference = fabsf(found[i] - expected[i]);
        apart = isfinite(difference) ? MAX(apart, difference) : INFINITY;
        largest = MAX(largest, fabsf(expected[i]));
    }
    return apart / largest;
}
