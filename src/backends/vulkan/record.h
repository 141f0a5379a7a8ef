/* An LRU cache of command lists, one for each shape of pass, recorded on first use. */
#pragma once

#include "backends/vulkan/executor.h"

/* The index of the STEP_SELECT that starts a pass's tail, or the count of steps. */
size_t record_tail_start(const plan *model, int kind);

/* The result stays valid through the next call, but not the one after. NULL on failure. */
gpu_commands *record_find(gpu_executor *self, const pass_shape *shape, bough_error *error);
void record_forget_all(gpu_executor *self);

/* Grows a room to at least `bytes`. If it has to move, all recordings are dropped. */
bool record_fit_room(gpu_executor *self, room_id id, uint64_t bytes, bough_error *error);

static inline uint64_t rows_bytes(const plan *model, buffer_id id, int rows) {
    return (uint64_t)rows * (uint64_t)model->widths[id] * sizeof(float);
}
