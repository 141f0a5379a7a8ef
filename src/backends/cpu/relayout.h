/* Rearranges bits between a block's words, as kernels/layout.h describes. Both calls work in place,
 * and do nothing for most types. */
#pragma once

#include "backends/cpu/kernels/kernels.h"

enum { RESTORE_OUTPUTS = 4 };

/* `lines` holds one block's words for STRIP outputs. */
void relayout_for_strip(weight_type type, uint8_t *lines);
/* The inverse, on lines of RESTORE_OUTPUTS words. */
void relayout_for_file(weight_type type, uint8_t *lines);
