/* MLX's affine quantisation. A "pack" is a safetensors model in which each quantised matrix X is
 * stored as X.weight, X.scales and X.biases. */
#pragma once

#include "base/json.h"
#include "checkpoint/tensors/tensor_index.h"

/* Sets *packed if config.json describes a pack, and refuses every other kind of quantisation. */
bool mlx_read_config(const json *root, bool *packed, bough_error *error);

/* Whether the tensor is the scales or the biases of a packed matrix. */
bool mlx_is_companion(const tensor_index *stored, const stored_tensor *candidate);
/* Joins the packed words, scales and biases of a matrix with `columns` inputs. Their shapes give
 * its bit width and group size, as in mlx-lm, so the config's overrides need not be matched by
 * name. */
bool mlx_unpack(const tensor_index *stored, stored_tensor *words, int64_t columns,
                bough_error *error);
