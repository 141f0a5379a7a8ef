/* How a tensor of the tensor map is made from the stored tensors. */
#pragma once

#include "checkpoint/tensors/tensor_index.h"

typedef enum { CHANGE_NONE, CHANGE_ADD_ONE, CHANGE_NEGATED_EXP } value_change;

struct tensor_transform {
    /* Stored tensors of one type and size, to be concatenated. If there are none, every value is
     * `constant`. */
    const stored_tensor *const *pieces;
    size_t piece_count;
    float constant;
    /* If `run` is not 0, two tensors alternate in runs of that many values, and `turn` (0 or 1)
     * says which is ours. */
    size_t run, turn;
    /* If not 0, each run of this many rows (values, in a vector) has its halves interleaved. */
    size_t interleaved;
    value_change change; /* if any, the tensor's type is F32 */
    size_t skipped;      /* values stored before ours; never with `run` or `interleaved` */
};
