/* How a tensor of the table is made from what the files store. */
#pragma once

#include "checkpoint/tensors/tensor_index.h"

typedef enum { CHANGE_NONE, CHANGE_ADD_ONE, CHANGE_NEGATED_EXP } value_change;

struct tensor_transform {
    /* Of one type and size, one after another. Without any, every value is `constant`. */
    const stored_tensor *const *pieces;
    size_t piece_count;
    float constant;
    /* If not 0, two tensors take turns in runs of this many values, and ours has this `turn`. */
    size_t run, turn;
    /* If not 0, each run of this many rows (values, in a vector) has its halves interleaved. */
    size_t interleaved;
    value_change change; /* if any, the tensor's type is F32 */
    size_t skipped;      /* values stored before ours; never with `run` or `interleaved` */
};
