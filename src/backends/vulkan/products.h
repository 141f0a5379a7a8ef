/* A plan's weights on the device, and the steps that read its matrices: the matmuls and the
 * embedding lookup. */
#pragma once

#include "backends/vulkan/frame.h"

typedef struct products products;

/* Device bytes, known before loading. */
uint64_t products_weight_bytes(const plan *model);
uint64_t products_scratch_bytes(const plan *model);

/* Loads the weights. `lender` is NULL, or has the weights that the plan borrows and must outlive
 * the result. */
products *products_open(gpu *device, const plan *model, const products *lender, int threads,
                        bough_error *error);
void products_close(products *self);

/* A vector or a small table, as F32 [column][row]. 0 for weight 0. */
gpu_address products_table(const products *self, weight_id id);

/* The operand that a step must write as well as its output, for the next step's matmuls. */
handover products_handover(const products *self, const step *current);

/* Records STEP_EMBED, STEP_PROJECT, STEP_GATED or STEP_MOE. The caller puts a barrier on each side.
 * A STEP_EMBED must have a table, and skips the rows whose token is negative. */
void products_record(const products *self, const frame *pass, const step *current);
