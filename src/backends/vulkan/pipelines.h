/* A device's compute pipelines, and their cache on disk. Any thread may use the store. */
#pragma once

#include "backends/vulkan/device.h"

pipeline_store *pipelines_open(gpu *device, const char *cache_folder, bough_error *error);
void pipelines_close(pipeline_store *store);

/* The layout that all pipelines share, which has only push constants. */
VkPipelineLayout pipelines_layout(const pipeline_store *store);
bool pipelines_find(pipeline_store *store, const gpu_kernel *kernel, VkPipeline *out,
                    bough_error *error);
/* Writes the cache's file in the background, if anything new was compiled. Closing the store waits
 * for that. A problem with the file only costs time. */
void pipelines_save(pipeline_store *store);
