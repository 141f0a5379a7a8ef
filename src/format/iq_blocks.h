/* The part of block_open for the types that have a codebook. */
#pragma once

#include "format/blocks.h"

void iq_block_open(weight_type type, const uint8_t *block, open_block *out);
