/* Quantising at load: which type each tensor gets under a named mix. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/tensors/names.h"

typedef struct quant_preset quant_preset;

/* In any letter case. The error lists the known names. */
const quant_preset *quant_preset_find(const char *name, bough_error *error);
const char *quant_preset_name(const quant_preset *found);

/* Changes the tensor's type from the stored one. Fails if that would quantise it for a second time.
 * A tied embedding table goes by PART_HEAD. */
bool quant_preset_apply(const quant_preset *wanted, const tensor_identity *identity,
                        const model_config *config, tensor *weights, bough_error *error);

/* A drafter's mix, which no option names. It changes float matrices only; false if it made none. */
extern const quant_preset DRAFT_PRESET;
bool quant_preset_for_drafter(const tensor_identity *identity, tensor *weights);
