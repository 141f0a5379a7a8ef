/* The settings that only some designs have: kinds of layer, DeltaNet, experts, soft caps. */
#pragma once

#include "checkpoint/config/config.h"
#include "checkpoint/config/settings.h"

/* Adds to a config that has its sizes and its RoPE. From GGUF it takes the draft layers off
 * config->layers; `stored` is NULL for a folder. Errors name the key. */
bool design_read(const settings *from, const tensor_index *stored, model_config *config,
                 model_layout *layout, bough_error *error);
