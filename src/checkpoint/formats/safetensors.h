/* The weights of a Hugging Face folder: model.safetensors, or the shards that an index names. */
#pragma once

#include "checkpoint/tensors/tensor_index.h"

/* Adds every tensor to `stored`, and finishes it. `is_pack`: MLX wrote it. Errors name the file. */
bool safetensors_list(const char *folder, bool is_pack, tensor_index *stored, bough_error *error);
