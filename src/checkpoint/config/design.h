/* The settings that only some architectures have: kinds of layer, DeltaNet, MoE and logit
 * soft-capping. */
#pragma once

#include "checkpoint/config/config.h"
#include "checkpoint/config/settings.h"

/* Completes a config whose sizes and RoPE have been read. For a GGUF, it subtracts the MTP layers
 * from config->layers. `stored` is NULL for a folder. Errors name the key. */
bool design_read(const settings *from, const tensor_index *stored, model_config *config,
                 model_layout *layout, bough_error *error);
