/* Turning floats into blocks, with a search for the scales that lose least. */
#pragma once

#include "quant/blocks.h"

/* Encodes `count` values, a whole number of blocks, as any quantised type. A block depends on its
 * own values alone, and has the same bytes on every machine. Returns false if a value was NaN or
 * infinite; it is then stored as 0.
 * A change to its results must raise QUANTISER_VERSION in prepared.c. */
bool quantize_blocks(weight_type type, const float *values, size_t count, void *blocks);
