/* Quantises floats into blocks, with a search for the scales that give the least error. */
#pragma once

#include "quant/blocks.h"

/* Quantises `count` values, a whole number of blocks, to any quantised type. A block depends on its
 * own values alone, and has the same bytes on every machine. Returns false if a value was NaN or
 * infinite; it is then stored as 0. If you change its results, raise QUANTISER_VERSION in
 * checkpoint/quant_cache/quant_cache.c. */
bool quantize_blocks(weight_type type, const float *values, size_t count, void *blocks);
