/* Finishes a vision tower's tensor map and config: the patch embedding's kernel, and the sizes that
 * only the tensors' shapes give. */
#pragma once

#include "checkpoint/tensors/tensor_map.h"

/* How the kernel is stored. Its frames are all in one tensor, or each in its own. */
typedef struct {
    tensor_transform sources[MAX_FRAMES]; /* must be first: the summed tensor points at it */
    const stored_tensor *stored[MAX_FRAMES];
    tensor pieces[MAX_FRAMES];
    int piece_count, frames;                     /* frames in each piece */
    size_t channel_step, frame_step, pixel_step; /* strides within a row of a piece */
} patch_kernel;

/* The map then reads TOWER_PATCH_KERNEL through `kernel`, which must not move. */
bool tower_tensors_finish(tensor_map *table, const tensor_index *stored, bool in_folder,
                          model_config *config, patch_kernel *kernel, bough_error *error);
