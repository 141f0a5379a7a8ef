/* Quantising at load: which type each tensor gets under a named preset, such as q4_k. */
#pragma once

#include "checkpoint/checkpoint.h"
#include "checkpoint/tensors/names.h"

typedef struct quant_preset quant_preset;

/* Ignores letter case. The error lists the known names. */
const quant_preset *quant_preset_find(const char *name, bough_error *error);
const char *quant_preset_name(const quant_preset *found);

/* Sets the tensor's type to the one that the preset gives it. Fails if that would quantise it a
 * second time. Pass a tied embedding table as PART_HEAD. */
bool quant_preset_apply(const quant_preset *wanted, const tensor_identity *identity,
                        const model_config *config, tensor *weights, bough_error *error);

/* The preset for drafters, which no option selects. quant_preset_for_drafter changes only float
 * matrices, and returns whether it changed this one. */
extern const quant_preset DRAFT_PRESET;
bool quant_preset_for_drafter(const tensor_identity *identity, tensor *weights);
