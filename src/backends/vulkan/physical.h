/* Queries what a physical device supports, and creates a logical device with only the features that
 * Bough uses. */
#pragma once

#include "backends/vulkan/api.h"
#include "backends/vulkan/gpu.h"

typedef struct {
    VkPhysicalDevice handle;
    gpu_traits traits;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint32_t queue_family;
    bool portability;    /* it is a subset of Vulkan, and must be opened as one */
    bool pins_subgroups; /* a pipeline can state its subgroup size */
    bool fills_subgroups;
} physical_device;

/* Fails if there is no such device, or it is unusable. */
bool physical_find(const vulkan_api *vk, int index, physical_device *out, bough_error *error);
bool physical_connect(const vulkan_api *vk, const physical_device *physical, VkDevice *out,
                      bough_error *error);
