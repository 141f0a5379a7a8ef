/* The part of block_open for the types that have a codebook. */
#pragma once

#include "quant/blocks.h"

enum { IQ_OCTETS = MAX_BLOCK_VALUES / 8 };

/* The fields of a block that describe 8 consecutive values. */
typedef struct {
    int index[2]; /* into the codebook; IQ3 has two */
    unsigned signs;
    int scale;
} iq_octet;

/* Returns the block's d, an F16. */
uint16_t iq_block_fields(weight_type type, const uint8_t *block, iq_octet out[IQ_OCTETS]);
void iq_block_open(weight_type type, const uint8_t *block, open_block *out);
