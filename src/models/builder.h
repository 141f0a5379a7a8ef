/* What a family uses to bind weights and emit steps. After a failure every call does nothing, so
 * a family reads as a plain list and the builder is checked once at the end. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "plan/draft_heads.h"

enum { NO_LAYER = -1, MAX_UNBOUND = 2 };

typedef struct builder {
    const checkpoint *files;
    const model_config *config;
    plan *out;
    /* For a model: the drafter that reads its hidden states, or NULL. */
    const draft_config *drafter;
    const plan *target; /* for a drafter: the model whose weights it borrows */
    draft_heads *heads; /* for a drafter */
    bool selects_last;  /* no row is dropped until after the last layer */
    unsigned skipped;   /* copied to each step that is emitted */
    size_t step_capacity, weight_capacity;
    int layer; /* names are looked up under "blk.LAYER." */
    bool failed;
    bough_error *error;
    const char *unbound[MAX_UNBOUND]; /* see leave_unbound */
} builder;

/* NULL if there is none. */
const tensor *builder_find(const builder *build, const char *name);
static inline bool builder_has(const builder *build, const char *name) {
    return builder_find(build, name) != NULL;
}
/* A missing tensor, or one of another shape, fails the build. Binding twice gives the same id. */
weight_id bind_matrices(builder *build, const char *name, int count, int rows, int columns);
weight_id bind_table(builder *build, const char *name, int rows, int columns);
static inline weight_id bind_vector(builder *build, const char *name, int length) {
    return bind_table(build, name, 1, length);
}
/* Binds a matrix that no step reads, because the engine applies it itself; see draft_heads. */
weight_id bind_on_host(builder *build, const char *name, int rows, int columns);
weight_id borrow(builder *build, weight_id lent, int gap_start, int gap_rows);
/* NAME.weight, with NAME.bias if the file has it; the buffers' widths give the shape. */
product bind_product(builder *build, const char *name, buffer_id in, buffer_id out);

/* Lets the build succeed although no step reads the tensors whose names start with `prefix`. */
void leave_unbound(builder *build, const char *prefix);
bool may_be_unbound(const builder *build, const tensor *source);

void emit(builder *build, step next);
