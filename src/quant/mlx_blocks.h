/* MLX's affine quantisation as block types. A block is one group: its scale, its bias, and its
 * codes as the pack has them, a little-endian stream of bits. */
#pragma once

#include "quant/blocks.h"

/* False unless bits is 2, 3, 4, 5, 6 or 8, group is 32, 64 or 128, and scale_type is a float. */
bool mlx_type(int bits, int group, weight_type scale_type, weight_type *out);
/* Builds the blocks of `values` weights, a whole number of groups, from a pack's three arrays.
 * `out` takes type_bytes(type, values) and overlaps none of them. */
void mlx_assemble(weight_type type, const void *codes, const void *scales, const void *biases,
                  size_t values, void *out);
