/* Stands in for the Vulkan loader, and passes every call on to the real one. Variables add faults:
 *
 * SHIM_LOSE    N or a path: the device is lost from the Nth submission, or once the file exists
 * SHIM_HANG    likewise: no fence is ever signalled again
 * SHIM_MEMORY  allocations fail once they would pass so many bytes
 * SHIM_CARD    devices pose as discrete GPUs, with the least limits that Vulkan allows
 * SHIM_WRONG   dispatches do nothing
 * SHIM_LEAK    memory is never freed, to which the validation layer must object
 * SHIM_LOG     a file that gets a line for each submission, recording, allocation and cache */
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* clang-format off */
#define EACH_CALL(X)                                                                               \
    X(GetDeviceProcAddr) X(GetPhysicalDeviceProperties) X(QueueSubmit) X(WaitForFences)            \
    X(AllocateMemory) X(FreeMemory) X(CmdDispatch) X(BeginCommandBuffer) X(CreatePipelineCache)
/* clang-format on */

#define DECLARE(name) static PFN_vk##name real_##name;
EACH_CALL(DECLARE)

enum { ALLOCATIONS = 4096 };

static atomic_long submissions;
static atomic_size_t allocated;
static struct {
    _Atomic(VkDeviceMemory) memory;
    VkDeviceSize bytes;
} allocations[ALLOCATIONS];

static void note(const char *what, size_t number) {
    const char *path = getenv("SHIM_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log) return;
    fprintf(log, "%s %zu\n", what, number);
    fclose(log);
}

static bool has_struck(const char *variable) {
    const char *when = getenv(variable);
    return when && (*when == '/' ? access(when, F_OK) == 0 : submissions >= strtol(when, NULL, 10));
}

static void own_GetPhysicalDeviceProperties(VkPhysicalDevice device,
                                            VkPhysicalDeviceProperties *out) {
    real_GetPhysicalDeviceProperties(device, out);
    if (!getenv("SHIM_CARD")) return;
    out->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    out->limits.maxComputeSharedMemorySize = 16384;
    out->limits.maxComputeWorkGroupInvocations = 128;
    out->limits.maxMemoryAllocationCount = ALLOCATIONS;
}

static VkResult own_QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *work,
                                VkFence fence) {
    submissions++;
    note("submit", work->commandBufferCount);
    return real_QueueSubmit(queue, count, work, fence);
}

/* The work does finish, so that the validation layer finds nothing in use afterwards. */
static VkResult own_WaitForFences(VkDevice device, uint32_t count, const VkFence *fences,
                                  VkBool32 all, uint64_t timeout) {
    (void)timeout;
    VkResult result = real_WaitForFences(device, count, fences, all, UINT64_MAX / 2);
    if (has_struck("SHIM_LOSE")) return VK_ERROR_DEVICE_LOST;
    return has_struck("SHIM_HANG") ? VK_TIMEOUT : result;
}

static VkResult own_AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                                   const VkAllocationCallbacks *callbacks, VkDeviceMemory *out) {
    const char *limit = getenv("SHIM_MEMORY");
    if (limit && allocated + info->allocationSize > strtoull(limit, NULL, 10))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkResult result = real_AllocateMemory(device, info, callbacks, out);
    for (int i = 0; result == VK_SUCCESS && i < ALLOCATIONS; i++) {
        VkDeviceMemory none = VK_NULL_HANDLE;
        if (!atomic_compare_exchange_strong(&allocations[i].memory, &none, *out)) continue;
        allocations[i].bytes = info->allocationSize;
        allocated += info->allocationSize;
        note("memory", allocated);
        break;
    }
    return result;
}

static void own_FreeMemory(VkDevice device, VkDeviceMemory memory,
                           const VkAllocationCallbacks *callbacks) {
    for (int i = 0; memory && i < ALLOCATIONS; i++) {
        if (allocations[i].memory != memory) continue;
        allocated -= allocations[i].bytes;
        note("memory", allocated);
        allocations[i].memory = VK_NULL_HANDLE;
    }
    if (!getenv("SHIM_LEAK")) real_FreeMemory(device, memory, callbacks);
}

static void own_CmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
    if (!getenv("SHIM_WRONG")) real_CmdDispatch(commands, x, y, z);
}

static VkResult own_BeginCommandBuffer(VkCommandBuffer commands,
                                       const VkCommandBufferBeginInfo *info) {
    note("record", 1);
    return real_BeginCommandBuffer(commands, info);
}

static VkResult own_CreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo *info,
                                        const VkAllocationCallbacks *callbacks,
                                        VkPipelineCache *out) {
    note("cache", info->initialDataSize);
    return real_CreatePipelineCache(device, info, callbacks, out);
}

static PFN_vkVoidFunction own_GetDeviceProcAddr(VkDevice device, const char *name);

static PFN_vkVoidFunction stand_in(const char *name, PFN_vkVoidFunction real) {
#define REPLACE(call)                                                                              \
    if (real && strcmp(name, "vk" #call) == 0) {                                                   \
        real_##call = (PFN_vk##call)real;                                                          \
        return (PFN_vkVoidFunction)own_##call;                                                     \
    }
    EACH_CALL(REPLACE)
    return real;
}

static PFN_vkVoidFunction own_GetDeviceProcAddr(VkDevice device, const char *name) {
    return stand_in(name, real_GetDeviceProcAddr(device, name));
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name);

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    /* Once the driver is unloaded, LeakSanitizer takes what its globals held for leaks. */
    const char *driver = getenv("SHIM_DRIVER");
    if (driver) dlopen(driver, RTLD_NOW | RTLD_NODELETE);
    void *symbol = dlsym(dlopen(REAL_LOADER, RTLD_NOW), "vkGetInstanceProcAddr");
    PFN_vkGetInstanceProcAddr find;
    memcpy(&find, &symbol, sizeof find);
    return stand_in(name, find(instance, name));
}
