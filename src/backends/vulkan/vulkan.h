/* The Vulkan back end. The loader is opened at run time, so the program runs without one. */
#pragma once

#include "backends/gpu_info.h"
#include "plan/backend.h"

/* Lists the devices in the loader's order, which gives the N of "vulkan:N", and returns their
 * count. Without a loader, a driver or a device it returns 0 and says why. */
int vulkan_list(gpu_info out[MAX_GPUS], bough_error *error);

typedef struct {
    int device;
    int threads;              /* threads that read the weights; 0: one for each core */
    const char *cache_folder; /* keeps compiled pipelines, in vulkan/; NULL: nothing is written */
} vulkan_options;

/* As cpu_open. Each call makes a logical device of its own. Pages and states take the device's
 * memory in blocks, as they are first used. Running out of it then counts as losing the device,
 * with BOUGH_NO_MEMORY. A plan may have no logits. */
backend *vulkan_open(const plan *model, const vulkan_options *options, bough_error *error);

memory_needs vulkan_needs(const plan *model);

/* Measures memory bandwidth: the bytes a second that a shader can read, or 0 on failure. Takes a
 * second. */
double vulkan_bandwidth(int index, bough_error *error);
