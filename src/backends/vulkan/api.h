/* The Vulkan loader, opened at run time, and an instance of it. */
#pragma once

#include "base/error.h"

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

/* clang-format off */
#define EACH_INSTANCE_CALL(X)                                                                      \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties)           \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceFeatures2)   \
    X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceQueueFamilyProperties)                \
    X(CreateDevice) X(GetDeviceProcAddr)

#define EACH_DEVICE_CALL(X)                                                                        \
    X(DestroyDevice) X(GetDeviceQueue) X(QueueSubmit)                                              \
    X(CreateFence) X(DestroyFence) X(ResetFences) X(WaitForFences)                                 \
    X(CreateBuffer) X(DestroyBuffer) X(GetBufferMemoryRequirements) X(GetBufferDeviceAddress)      \
    X(AllocateMemory) X(FreeMemory) X(BindBufferMemory) X(MapMemory)                               \
    X(CreateShaderModule) X(DestroyShaderModule) X(CreateComputePipelines) X(DestroyPipeline)      \
    X(CreatePipelineLayout) X(DestroyPipelineLayout)                                               \
    X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData)                         \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers)                           \
    X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdBindPipeline) X(CmdPushConstants)               \
    X(CmdDispatch) X(CmdDispatchIndirect) X(CmdCopyBuffer) X(CmdFillBuffer) X(CmdPipelineBarrier)
/* clang-format on */

#define DECLARE_CALL(name) PFN_vk##name name;

typedef struct {
    VkInstance instance;
    EACH_INSTANCE_CALL(DECLARE_CALL)
    EACH_DEVICE_CALL(DECLARE_CALL) /* after api_bind_device */
} vulkan_api;

bool api_open(vulkan_api *vk, bough_error *error);
void api_bind_device(vulkan_api *vk, VkDevice device);
void api_close(vulkan_api *vk);

/* Sets "could not WHAT: REASON" unless the result is a success. */
bool api_check(VkResult result, const char *what, bough_error *error);
