/* What a family uses to bind weights and emit steps. After a failure every call does nothing, so
 * a family reads as a plain list and the builder is checked once at the end. */
#pragma once

#include "plan/step.h"

enum { NO_LAYER = -1 };

typedef struct {
    const checkpoint *files;
    const model_config *config;
    plan *out;
    size_t step_capacity, weight_capacity;
    int layer; /* names are looked up under "blk.LAYER." */
    bool failed;
    bough_error *error;
} builder;

bool builder_has(const builder *build, const char *name);
/* A missing tensor, or one of another shape, fails the build. Binding twice gives the same id. */
weight_id bind_matrices(builder *build, const char *name, int count, int rows, int columns);
weight_id bind_table(builder *build, const char *name, int rows, int columns);
static inline weight_id bind_vector(builder *build, const char *name, int length) {
    return bind_table(build, name, 1, length);
}
/* NAME.weight, with NAME.bias if the file has it; the buffers' widths give the shape. */
product bind_product(builder *build, const char *name, buffer_id in, buffer_id out);

void emit(builder *build, step next);
