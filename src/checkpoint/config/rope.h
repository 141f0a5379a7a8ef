/* Reads RoPE settings from either format, and computes frequencies in float32, as transformers
 * does. */
#pragma once

#include "checkpoint/config/family.h"
#include "checkpoint/config/settings.h"
#include "checkpoint/tensors/tensor_index.h"

enum { MAX_CONTEXT = 1 << 24 };

/* Both fill config->rope from the head size and the context, which YaRN may lengthen. */
bool rope_from_json(const json *root, family_design design, model_config *config,
                    bough_error *error);
/* `divisors` is the file's rope_freqs.weight, or NULL. */
bool rope_from_gguf(const settings *from, family_design design, const stored_tensor *divisors,
                    model_config *config, bough_error *error);
