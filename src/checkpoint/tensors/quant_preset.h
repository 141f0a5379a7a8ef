/* Quantising at load: which type each tensor gets under a named mix. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/tensors/names.h"

typedef struct mix mix;

/* In any letter case. The error lists the known names. */
const mix *mix_find(const char *name, bough_error *error);
const char *mix_name(const mix *found);

/* Changes the tensor's type from the stored one. Fails if that would quantise it for a second time.
 * A tied embedding table goes by PART_HEAD. */
bool mix_apply(const mix *wanted, const tensor_identity *identity, const model_config *config,
               tensor *weights, bough_error *error);

/* A drafter's mix, which no option names. It changes float matrices only; false if it made none. */
extern const mix DRAFT_MIX;
bool mix_for_drafter(const tensor_identity *identity, tensor *weights);
